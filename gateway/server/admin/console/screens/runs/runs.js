import {
  asLocal,
  count,
  counted,
  dollars,
  duration,
  fromLocal,
  moment,
  secondsIn,
  words,
} from "../../lib/format.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { go, href, queryOf } from "../../lib/routes.js";
import { h, useState } from "../../lib/view.js";
import { badge, bound, empty, field, heading, link, select, suggestions, table } from "../../parts/basics.js";
import { hasFailed, standing } from "../../parts/call.js";
import { toolsOf, useAgentIds, useKeyNames, useModelIds, useServers } from "../../parts/directory.js";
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
  figure: (name) => `Counted as ${words(name)}`,
};

function Filters({ filters }) {
  const [values, setValues] = useState(filters);
  const apply = (next) =>
    go(
      href(
        "runs",
        "",
        Object.fromEntries(Object.entries(next).map(([name, value]) => [name, `${value}`.trim()])),
      ),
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
  const dated = (label, name) =>
    field(
      label,
      h("input", {
        type: "datetime-local",
        defaultValue: asLocal(secondsIn(filters[name] ?? "")),
        onInput: (event) => setValues({ ...values, [name]: fromLocal(event.target.value) }),
      }),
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
    ),
    h(".row", dated("From", "since"), dated("Until", "until"), h("button.primary", "Filter")),
    h(
      ".row.chips",
      Object.entries(FROM_A_LINK).map(chip),
      Object.keys(filters).length > 0 && link(href("runs"), "Clear all filters"),
    ),
    suggestions(
      "tools",
      toolsOf(useServers().data?.data ?? []).map(({ name }) => name),
    ),
    suggestions("keys", useKeyNames()),
    suggestions("agents", useAgentIds()),
    suggestions("models", useModelIds()),
  );
}

// Failures come first, so that none hides behind the count of the rest.
function callsOf({ calls, counts }) {
  const shown = calls.slice(0, MAX_CALLS_SHOWN);
  const show = (call) => {
    const [state, tone] = standing(call);
    return badge(call.outcome === "ok" ? call.name : `${call.name}: ${state}`, tone);
  };
  const [rest, failed] = [counts.calls - shown.length, counts.failed - shown.filter(hasFailed).length];
  return h(
    ".badges",
    shown.map(show),
    rest > 0 && badge(`+${count(rest)}${failed ? `, ${count(failed)} failed` : ""}`),
  );
}

function sums(runs, filters, isAll) {
  const isAboutCalls = filters.tool || filters.server || filters.figure?.endsWith("calls");
  const calls = runs.reduce((total, { counts }) => total + counts.matching, 0);
  const these = `${counted(runs.length, "run")}${isAll ? "" : " on this page"}`;
  return h("p.muted.sums", isAboutCalls ? `${these}, with ${counted(calls, "matching call")}` : these);
}

const row = (run) => ({
  key: run.id,
  opens: true,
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
    data.length > 0 && isFiltered && sums(data, filters, !next && !before),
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
  const runs = useLoaded(`admin/runs${queryOf({ ...filters, ...failure, before, brief: true })}`);
  return [
    heading("Runs", "The audit trail, newest first."),
    h(Filters, { key: queryOf(filters), filters }),
    whenLoaded(runs, (loaded) => page(loaded, filters, before)),
  ];
}

export const Runs = ({ id, query }) => (id ? h(Run, { key: id, id }) : h(List, { query }));
