import { count, counted, dollars, duration } from "../lib/format.js";
import { useLoaded, whenLoaded } from "../lib/loading.js";
import { go, href } from "../lib/routes.js";
import { h } from "../lib/view.js";
import { field, heading, link, select } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { Connecting } from "../parts/connecting.js";
import { RANGES } from "../parts/ranges.js";
import { Attention } from "./attention.js";

const AN_HOUR = 3600;

const howToConnect = ({ needs_key }) =>
  h(
    "section.card.stack",
    h("h2", "Connect a client"),
    h(
      "p",
      "No request has been answered in this time. Try the ",
      link(href("playground"), "playground"),
      ", or point a client here.",
    ),
    h(Connecting, { secret: needs_key && "$GATEWAY_KEY" }),
  );

function sum(series) {
  const add = (name) =>
    series.reduce((total, point) => (point[name] === null ? total : total + point[name]), null);
  return Object.fromEntries(Object.keys(series[0]).map((name) => [name, add(name)]));
}

function charts(overview, total, step) {
  const ofRuns = (figure) => ({
    measure: (point) => point[figure],
    format: count,
    address: (range = { since: overview.since }) => href("runs", "", { ...range, figure }),
  });
  // Usage can be asked for by the hour, but not by the minute.
  const ofUsage = (query) => (range) =>
    !(range && overview.step < AN_HOUR) && href("usage", "", { ...query, ...(range ?? { step }) });
  const average = total.timed_calls > 0 && `${duration(total.call_seconds / total.timed_calls)} on average`;
  const unpriced = total.unpriced_tokens > 0 && `${counted(total.unpriced_tokens, "token")} with no price`;
  return h(
    ".charts",
    [
      { title: "Requests", ...ofRuns("requests") },
      { title: "Tool calls", ...ofRuns("calls"), note: average },
      { title: "Tokens", measure: (point) => point.tokens, format: count, address: ofUsage({ by: "model" }) },
      { title: "Failed requests", ...ofRuns("failed_requests"), tone: "bad" },
      { title: "Failed or denied calls", ...ofRuns("failed_calls"), tone: "bad" },
      {
        title: "Cost",
        measure: (point) => point.cost_usd,
        format: dollars,
        least: 0.1,
        address: ofUsage({ by: "user", order: "cost" }),
        note: unpriced,
      },
    ].map((kind) => chart(overview, total, kind)),
  );
}

function ranking(title, rows, { weight, name, describe, all }) {
  const most = Math.max(...rows.map(weight)) || 1;
  const row = (one) =>
    h(
      "li",
      name(one),
      h("small", describe(one).filter(Boolean).join(" · ")),
      h("meter", { value: weight(one) / most, "aria-hidden": true }),
    );
  return h(
    "section.card.stack",
    h("header.heading", h("h2", title), link(all, "See all")),
    rows.length ? h("ul.ranking", rows.map(row)) : h("p.muted", "None in this time."),
  );
}

function rankings({ since, tools, users }, step) {
  const spending = ["cost_usd", "tokens", "calls"].find((measure) => users[0]?.[measure]) ?? "calls";
  return h(
    ".sides",
    ranking("Top tools", tools, {
      weight: (one) => one.calls,
      name: ({ name }) =>
        name === "other"
          ? h("span.muted", "names that are no tool's")
          : link(href("runs", "", { since, tool: name, figure: "calls" }), name),
      describe: (one) => [
        counted(one.calls, "call"),
        one.failed_calls && `${count(one.failed_calls)} failed or denied`,
      ],
      all: href("usage", "", { by: "tool", order: "calls", step }),
    }),
    ranking("Top users", users, {
      weight: (one) => one[spending] ?? 0,
      name: ({ name }) =>
        name ? link(href("runs", "", { since, user: name }), name) : h("span.muted", "no user named"),
      describe: (one) => [
        one.cost_usd && dollars(one.cost_usd),
        one.tokens && counted(one.tokens, "token"),
        counted(one.calls, "call"),
      ],
      all: href("usage", "", { by: "user", order: "cost", step }),
    }),
  );
}

function use(overview, setup, step) {
  const total = sum(overview.series);
  const oldest = Date.now() / 1000 - setup.retention;
  const outlastsRuns = overview.series.some(({ time, requests }) => requests && time < oldest);
  return [
    total.requests <= total.failed_requests && howToConnect(setup),
    charts(overview, total, step),
    outlastsRuns &&
      h(
        "small",
        `Runs are kept for ${counted(setup.retention / 86_400, "day")}. Older ones are counted here, and no longer listed.`,
      ),
    (total.requests > 0 || total.calls > 0) && rankings(overview, step),
  ];
}

export function Overview({ query, waiting }) {
  const setup = useLoaded("admin/setup");
  const usual = setup.data?.demo_questions.length ? "minute" : "hour";
  const step = RANGES.has(query.step) ? query.step : usual;
  const overview = useLoaded(setup.data ? `admin/overview?step=${step}` : null);
  const setStep = (next) => go(href("overview", "", { step: next }), { replace: true });
  return [
    heading("Overview", "Use and cost, and what needs you.", field("Range", select(step, setStep, RANGES))),
    h(Attention, { setup, overview, waiting }),
    whenLoaded([overview, setup], (...loaded) => use(...loaded, step)),
  ];
}
