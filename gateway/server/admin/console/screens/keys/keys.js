import { Outcome, useActions } from "../../lib/acting.js";
import { api } from "../../lib/api.js";
import { counted, moment } from "../../lib/format.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { href } from "../../lib/routes.js";
import { h, useState } from "../../lib/view.js";
import { badge, bound, code, empty, field, heading, link, Paged, select, table } from "../../parts/basics.js";
import { useSetup } from "../../parts/directory.js";
import { KeyPage, NewSecret } from "./key.js";

function reach({ agents, allowed_tools, excluded_tools }) {
  const parts = [
    agents && `agents: ${agents.join(", ") || "none"}`,
    allowed_tools && `tools: ${allowed_tools.join(", ") || "none"}`,
    excluded_tools?.length > 0 && `not ${excluded_tools.join(", ")}`,
  ];
  return parts.filter(Boolean).join("; ") || "every model and tool";
}

function List({ keys }) {
  const [search, setSearch] = useState("");
  const row = (key) => ({
    key: key.name,
    opens: true,
    cells: [
      link(href("keys", key.name), key.name),
      badge(key.source === "file" ? "file" : "stored"),
      reach(key),
      key.last_used ? moment(key.last_used) : h("span.muted", "never"),
      key.expires && (key.expires * 1000 < Date.now() ? badge("expired", "bad") : moment(key.expires)),
    ],
  });
  if (!keys.length) return empty("No keys yet", "Make one for each team or application.");
  const around = (rows) => table(["Name", "Source", "Reaches", "Last used", "Expires"], rows);
  return [
    keys.length > 10 && field("Search", h("input", { type: "search", ...bound(search, setSearch) })),
    h(
      ".card.flush",
      h(Paged, { items: keys.filter(({ name }) => name.includes(search)), show: row, around }),
    ),
  ];
}

function Erasing({ keys }) {
  const [asked, setAsked] = useState({ user: "", key: "" });
  const actions = useActions(asked);
  async function erase() {
    if (!asked.user) throw new Error("Name the user first.");
    const where = asked.key ? `under the key ${asked.key}` : "under every key";
    const question =
      `This erases ${asked.user} ${where}: runs, memory, results, files, responses, approvals and sign-ins. ` +
      "It can't be undone. Type the name again to go ahead.";
    const again = prompt(question);
    if (again === null) return null;
    if (again !== asked.user) throw new Error("The names differ, so nobody was erased.");
    const key = asked.key && `?key=${encodeURIComponent(asked.key)}`;
    const { runs } = await api("DELETE", `admin/users/${encodeURIComponent(asked.user)}${key}`);
    return runs ? `Erased, with ${counted(runs, "run")}.` : "No run had that name. Names must match exactly.";
  }
  const set = (name) => (value) => setAsked({ ...asked, [name]: value });
  return h(
    "form.card.stack",
    { onSubmit: (event) => event.preventDefault() },
    h("h2", "Erase a user"),
    h(
      "p.muted",
      "Totals, quota counters and once claims stay, without the name. Logs and backups are yours to handle.",
    ),
    h(
      ".row",
      field("User", h("input", bound(asked.user, set("user")))),
      field(
        "Under",
        select(asked.key, set("key"), [["", "Every key"], ...keys.map(({ name }) => [name, name])]),
      ),
      actions.button("Erase…", erase, ".danger"),
    ),
    h(Outcome, { of: actions }),
  );
}

const notRequired = () =>
  h(
    "section.card.stack",
    h("h2", "This gateway asks for no key"),
    h("p", "To make keys here, put this in its file. From then on every client needs one."),
    code("require_keys: true"),
  );

export function Keys({ id, query }) {
  const setup = useSetup();
  const needsKey = setup.data?.needs_key;
  const keys = useLoaded(needsKey ? "admin/keys" : null);
  const isOne = id || "new" in query;
  const one = ({ data }) => {
    const known = data.find(({ name }) => name === id);
    return id && !known
      ? empty("There is no such key", "It may have been revoked.")
      : h(KeyPage, { key: id, known });
  };
  return [
    heading(
      "Keys",
      "Who may use the gateway, and for what.",
      needsKey &&
        (isOne
          ? link(href("keys"), "← All keys")
          : h("a.button", { href: href("keys", "", { new: 1 }) }, "New key")),
    ),
    h(NewSecret),
    whenLoaded(setup, () => [
      needsKey ? whenLoaded(keys, isOne ? one : ({ data }) => h(List, { keys: data })) : notRequired(),
      !isOne && h(Erasing, { keys: setup.data.keys }),
    ]),
  ];
}
