import { count, counted, dollars, moment, secondsIn } from "../lib/format.js";
import { useLoaded, whenLoaded } from "../lib/loading.js";
import { go, href, queryOf } from "../lib/routes.js";
import { h, useEffect, useState } from "../lib/view.js";
import { bound, empty, field, heading, link, select, table } from "../parts/basics.js";
import { RANGES } from "../parts/ranges.js";

const A_PAGE = 100;
const A_PAUSE = 300; // milliseconds without a keystroke, before a search is sent
const DIMENSIONS = { user: "User", key: "Key", agent: "Agent", model: "Model", tool: "Tool" };
const ORDERS = { tokens: "Tokens", cost: "Cost", calls: "Calls", requests: "Requests" };
const NO_RUNS = ["", "other", "(erased)"];

function rows({ data, count: all, total }, by, showMore) {
  const row = (one) => ({
    key: one.name,
    opens: !NO_RUNS.includes(one.name),
    cells: [
      NO_RUNS.includes(one.name)
        ? h("span.muted", one.name || "none named")
        : link(href("runs", "", { [by]: one.name }), one.name),
      count(one.requests),
      count(one.calls),
      count(one.failed_calls),
      count(one.tokens),
      one.cost_usd === null ? "–" : dollars(one.cost_usd),
    ],
  });
  if (!all) return empty("Nothing in this time", "Requests and calls are counted here within a few seconds.");
  const sums = [counted(total.calls, "call"), counted(total.tokens, "token"), dollars(total.cost_usd)];
  return [
    h("p.muted.sums", `${counted(all, by)}: ${sums.join(" · ")}`),
    h(
      ".card.flush.usage",
      table([DIMENSIONS[by], "Requests", "Calls", "Failed", "Tokens", "Cost"], data.map(row)),
    ),
    all > data.length &&
      h(
        ".row.more",
        h("small", `${count(data.length)} of ${count(all)}`),
        h("button", { onClick: showMore }, "Show more"),
      ),
  ];
}

export function Usage({ query }) {
  const [limit, setLimit] = useState(A_PAGE);
  const [typed, setTyped] = useState(query.search ?? "");
  const asked = { by: "user", order: "tokens", ...(!query.since && { step: "day" }), ...query };
  const usage = useLoaded(`admin/usage${queryOf({ ...asked, limit })}`);
  const change = (values) => go(href("usage", "", { ...asked, ...values }), { replace: true });
  useEffect(() => {
    const timer = typed !== (query.search ?? "") && setTimeout(() => change({ search: typed }), A_PAUSE);
    return () => clearTimeout(timer);
  }, [typed, query]);
  const ranges = query.since ? [["", `From ${moment(secondsIn(query.since))}`], ...RANGES] : RANGES;
  return [
    heading("Usage", "Who and what has used how much."),
    h(
      ".fields",
      field(
        "By",
        select(asked.by, (by) => change({ by }), Object.entries(DIMENSIONS)),
      ),
      field(
        "Range",
        select(asked.step ?? "", (step) => step && change({ step, since: "", until: "" }), ranges),
      ),
      field(
        "Most first",
        select(asked.order, (order) => change({ order }), Object.entries(ORDERS)),
      ),
      field("Search", h("input", { type: "search", ...bound(typed, setTyped) })),
    ),
    whenLoaded(usage, (loaded) => rows(loaded, asked.by, () => setLimit(limit + A_PAGE))),
  ];
}
