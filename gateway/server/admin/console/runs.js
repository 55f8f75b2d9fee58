import { api } from "./api.js";
import { callCard, outcomeTone } from "./calls.js";
import {
  badge,
  code,
  duration,
  empty,
  facts,
  field,
  fill,
  h,
  heading,
  moment,
  options,
  problem,
  reporting,
} from "./dom.js";

const OUTCOMES =
  "ok denied invalid_arguments unknown_tool unavailable timeout execution_failed invalid_output outcome_unknown";
const COLUMNS = ["Time", "Status", "Agent or model", "Caller", "Calls", "Tokens", "Took"];

function status(run) {
  if (run.status === null) return badge("open", "busy");
  return run.status === 499 ? badge("hung up", "warn") : badge(run.status, run.status < 400 ? "good" : "bad");
}

function row(run) {
  const calls = run.change
    ? [badge("agent changed")]
    : run.calls.map((call) => badge(call.name, outcomeTone(call.outcome)));
  const cells = [
    h("a", { href: `#/runs/${run.id}` }, moment(run.time)),
    status(run),
    run.agent || run.model || "direct call",
    [run.key, run.user].filter(Boolean).join(" / "),
    h(".badges", calls.slice(0, 5), calls.length > 5 && `+${calls.length - 5}`),
    run.usage?.total_tokens,
    duration(run.seconds),
  ];
  return h(
    "tr",
    cells.map((cell) => h("td", [cell])),
  );
}

function filters(query) {
  const text = (name) => h("input", { name, value: query.get(name) ?? "" });
  const outcome = h(
    "select",
    { name: "outcome" },
    options([["", "Any"], ...OUTCOMES.split(" ").map((one) => [one])]),
  );
  outcome.value = query.get("outcome") ?? "";
  const inputs = ["Agent", "Key", "User", "Tool"].map((label) => field(label, text(label.toLowerCase())));
  const form = h("form.row.filters", inputs, field("Outcome", outcome), h("button", "Filter"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const hash = `#/runs?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
    if (hash === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = hash;
  };
  return form;
}

async function table(query) {
  const [rows, foot] = [h("tbody"), h(".foot")];
  const load = async (before) => {
    const page = await api("GET", `admin/runs?${query}&before=${before}`);
    rows.append(...page.data.map(row));
    const older =
      page.next && h("button", { onclick: reporting(foot, () => load(page.next)) }, "Look further back");
    fill(foot, !rows.firstChild && empty("No runs", "Requests show here once they have been served."), older);
  };
  await load("");
  const head = h(
    "thead",
    h(
      "tr",
      COLUMNS.map((name) => h("th", name)),
    ),
  );
  return [
    heading("Runs", "The audit trail, newest first."),
    filters(query),
    h(".card.flush", h("table", head, rows), foot),
  ];
}

function timeline(run) {
  const calls = new Map(run.calls.map((call) => [call.id, call]));
  const step = (time, title, ...content) =>
    h("li", h("h2", title, h("span.time", `+${duration(Math.max(0, time - run.time))}`)), content);
  const rounds = run.timeline.map((round, at) =>
    step(
      round.time,
      `Round ${at + 1}`,
      round.text && h("p.said", round.text),
      round.calls.map((id) => callCard(calls.get(id))),
    ),
  );
  const title = run.status === 200 ? `Answered (${run.finish_reason})` : "Ended without an answer";
  const ending = run.status && step(run.time + run.seconds, title, run.error && problem(run.error));
  return h("ol.timeline", step(run.time, "Request"), rounds, ending);
}

async function detail(id) {
  const run = await api("GET", `admin/runs/${encodeURIComponent(id)}`);
  const summary = facts({
    Status: status(run),
    API: run.api,
    Agent: run.agent,
    Model: run.model,
    Key: run.key,
    User: run.user,
    Rounds: run.rounds,
    Tokens: run.usage?.total_tokens,
    Took: duration(run.seconds),
    Attempts: run.attempts > 1 && run.attempts,
    Continues: run.parent && h("a", { href: `#/runs/${run.parent}` }, "an earlier run"),
  });
  const sides =
    run.change && ["before", "after"].map((side) => h("", h("h3", side), code(run.change[side] ?? "none")));
  const back = h("a", { href: "#/runs" }, "All runs");
  return [
    heading("Run", `${run.id} · ${moment(run.time)}`, back),
    h(".card", summary),
    sides ? h(".card.sides", sides) : timeline(run),
  ];
}

export const runs = ({ id, query }) => (id ? detail(id) : table(query));
