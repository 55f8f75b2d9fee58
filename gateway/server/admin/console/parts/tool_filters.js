import { h } from "../lib/view.js";
import { bound, field, select } from "./basics.js";
import { SOURCES } from "./directory.js";
import { LABELS } from "./labels.js";

export function toolFilters(servers, filters, setFilters) {
  const set = (name) => (value) => setFilters({ ...filters, [name]: value });
  const onKeyDown = (event) => event.key === "Enter" && event.preventDefault(); // which would submit a form
  return h(
    ".fields",
    field("Search", h("input", { type: "search", onKeyDown, ...bound(filters.search ?? "", set("search")) })),
    field(
      "Server",
      select(filters.server ?? "", set("server"), [["", "All"], ...servers.map(({ name }) => [name, name])]),
    ),
    field("Source", select(filters.source ?? "", set("source"), [["", "All"], ...Object.entries(SOURCES)])),
    field(
      "Label",
      select(filters.label ?? "", set("label"), [
        ["", "All"],
        ...Object.keys(LABELS).map((one) => [one, one]),
      ]),
    ),
  );
}
