import { count, dollars, duration, moment, words } from "../../lib/format.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { go, href, queryOf } from "../../lib/routes.js";
import { h, useState } from "../../lib/view.js";
import { badge, bound, empty, field, heading, link, select, suggestions, table } from "../../parts/basics.js";
import { hasFailed, standing } from "../../parts/call.js";
import { useAgentIds, useKeyNames, useModelIds } from "../../parts/directory.js";
import { Run } from "./run.js";
import { APIS, changeInWords, status } from "./summary.js";

const MAX_CALLS_SHOWN = 4;
const TYPED = { user: "User", key: "Key", agent: "Agent", model: "Model", tool: "Tool" };
const FAILURES =
  "denied invalid_arguments unknown_tool unavailable timeout execution_failed invalid_output outcome_unknown sign_in_required".split(
    " ",
  );
const ANY_FAILURE = "any";
const OUTCOMES = [
  ["", "All"],
  [ANY_FAILURE, "Any failure"],
  ["failed", "A failed call"],
  ["ok", "ok"],
  ...FAILURES.map((one) => [one, words(one)]),
];
const FROM_A_LINK = {
  thread: (name) => `Thread ${name}`,
  server: (name) => `Server ${name}`,
  since: (time) => `From ${moment(time)}`,
  until: (time) => `Until ${moment(time)}`,
};

function Filters({ filters }) {
  const [values, setValues] = useState(filters);
  const apply = (next) =>
    go(
      href("runs", "", Object.fromEntries(Object.entries(next).map(([name, value]) => [name, value.trim()]))),
    );
  const typed = ([name, label]) =>
    field(
      label,
      h("input", {
        list: `${name}s`,
        ...bound(values[name] ?? "", (value) => setValues({ ...values, [name]: value })),
      }),
    );
  const picked = (label, name, choices) =>
    field(
      label,
      select(values[name] ?? "", (value) => setValues({ ...values, [name]: value }), choices),
    );
  const chip = ([name, describe]) =>
    filters[name] &&
    h(
      "a.chip",
      { href: href("runs", "", { ...filters, [name]: "" }), title: "Remove this filter" },
      `${describe(filters[name])} ✕`,
    );
  const onSubmit = (event) => {
    event.preventDefault();
    apply(values);
  };
  return h(
    "form.stack",
    { onSubmit },
    h(
      ".fields.filters",
      Object.entries(TYPED).map(typed),
      picked("Outcome", "outcome", OUTCOMES),
      picked("Kind", "api", [["", "All"], ...Object.entries(APIS)]),
      h("button.primary", "Filter"),
    ),
    h(
      ".row.chips",
      Object.entries(FROM_A_LINK).map(chip),
      Object.keys(filters).length > 0 && link(href("runs"), "Clear all filters"),
    ),
    suggestions("keys", useKeyNames()),
    suggestions("agents", useAgentIds()),
    suggestions("models", useModelIds()),
  );
}

// Failures come first, so that none hides behind the count of the rest.
function callsOf({ calls }) {
  const sorted = calls.toSorted((one, other) => hasFailed(other) - hasFailed(one));
  const rest = sorted.slice(MAX_CALLS_SHOWN);
  const show = (call) => {
    const [state, tone] = standing(call);
    return badge(call.outcome === "ok" ? call.name : `${call.name}: ${state}`, tone);
  };
  const failed = rest.filter(hasFailed).length;
  return h(
    ".badges",
    sorted.slice(0, MAX_CALLS_SHOWN).map(show),
    rest.length > 0 && badge(`+${rest.length}${failed ? `, ${failed} failed` : ""}`),
  );
}

const row = (run) => ({
  key: run.id,
  cells: [
    link(href("runs", run.id), moment(run.time)),
    status(run),
    run.change ? changeInWords(run) : run.calls.length > 0 && callsOf(run),
    [run.user, run.key && h("small", run.key)],
    run.change ? null : run.agent || run.model || APIS[run.api],
    run.usage?.total_tokens
      ? [count(run.usage.total_tokens), run.cost_usd ? h("small", dollars(run.cost_usd)) : null]
      : null,
    run.change ? null : duration(run.seconds),
  ],
});

function page({ data, next }, filters, before) {
  const isFiltered = Object.keys(filters).length > 0;
  const nothing =
    isFiltered || before
      ? empty(
          "No run matches",
          next ? "None of the last few thousand does. Older ones may." : "Names must match exactly.",
        )
      : empty("No runs yet", "Each request shows here, with its calls.");
  return [
    data.length
      ? h(
          ".card.flush.runs",
          table(["Time", "Result", "Calls", "Caller", "Agent or model", "Tokens", "Took"], data.map(row)),
        )
      : nothing,
    h(
      ".row.more",
      before && link(href("runs", "", filters), "← Newest"),
      next && link(href("runs", "", { ...filters, before: next }), "Older →"),
    ),
  ];
}

function List({ query: { before, ...filters } }) {
  const failure = filters.outcome === ANY_FAILURE && { outcome: "", failed: true };
  const runs = useLoaded(`admin/runs${queryOf({ ...filters, ...failure, before })}`);
  return [
    heading("Runs", "The audit trail, newest first."),
    h(Filters, { key: queryOf(filters), filters }),
    whenLoaded(runs, (loaded) => page(loaded, filters, before)),
  ];
}

export const Runs = ({ id, query }) => (id ? h(Run, { key: id, id }) : h(List, { query }));
