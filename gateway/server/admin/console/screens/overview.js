import { count, counted, dollars, duration } from "../lib/format.js";
import { useLoaded, whenLoaded } from "../lib/loading.js";
import { go, href } from "../lib/routes.js";
import { h } from "../lib/view.js";
import { badge, code, field, heading, link, select } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { useHealth, useSetup } from "../parts/directory.js";

const RANGES = new Map([
  ["minute", "The last hour"],
  ["hour", "The last 24 hours"],
  ["day", "The last 30 days"],
]);

function attention(servers, approvals) {
  const item = (label, tone, address, text) => h("li", badge(label, tone), link(address, text));
  const ofServer = ({ name, up, needs_login, changed }) => {
    const address = href("tools", "", { server: name });
    return [
      needs_login && item("sign-in", "warn", address, `${name} needs an operator to sign in`),
      !up && !needs_login && item("down", "bad", address, `${name} can't be used`),
      changed.length > 0 &&
        item("changed", "warn", address, `${name} has ${counted(changed.length, "tool")} withheld`),
    ];
  };
  const items = [
    approvals.length > 0 &&
      item("waiting", "warn", href("approvals"), `${counted(approvals.length, "call")} to decide on`),
    ...servers.flatMap(ofServer),
  ].filter(Boolean);
  return items.length
    ? h("section.card.stack", h("h2", "Needs attention"), h("ul.attention", items))
    : h(
        "p.row",
        badge("All is well", "good"),
        h("span.muted", "No server is down, and no call or changed tool is waiting."),
      );
}

function howToConnect({ keys, demo_questions }) {
  const base = new URL(".", location.href).href;
  const model = demo_questions.length ? "stand-in" : "MODEL";
  const key = keys.length ? ' \\\n  -H "Authorization: Bearer $GATEWAY_KEY"' : "";
  const body = `{"model": "${model}", "messages": [{"role": "user", "content": "What is 347 * 891?"}]}`;
  return h(
    "section.card.stack",
    h("h2", "Connect a client"),
    h(
      "p",
      "Nothing has come through in this time. Try the ",
      link(href("playground"), "playground"),
      ", or point a client here.",
    ),
    h(
      ".sides",
      h("", h(".label", "An OpenAI client's base URL"), code(`${base}v1`)),
      h("", h(".label", "An MCP client's server"), code(`${base}mcp`)),
    ),
    code(`curl ${base}v1/chat/completions${key} \\\n  -d '${body}'`),
  );
}

function sum(series) {
  const add = (name) =>
    series.reduce((total, point) => (point[name] === null ? total : total + point[name]), null);
  return Object.fromEntries(Object.keys(series[0]).map((name) => [name, add(name)]));
}

function charts(overview, total) {
  const unpriced = total.unpriced_tokens
    ? `${counted(total.unpriced_tokens, "token")} with no price`
    : undefined;
  return h(
    ".charts",
    [
      { title: "Requests", measure: (point) => point.requests, format: count },
      { title: "Tool calls", measure: (point) => point.calls, format: count },
      {
        title: "Failed or denied calls",
        measure: (point) => point.failed_calls,
        format: count,
        tone: "bad",
        filter: { outcome: "failed" },
      },
      {
        title: "Average call time",
        measure: (point) => (point.timed_calls ? point.call_seconds / point.timed_calls : null),
        format: duration,
      },
      { title: "Tokens", measure: (point) => point.tokens, format: count },
      { title: "Cost", measure: (point) => point.cost_usd, format: dollars, note: unpriced },
    ].map((kind) => chart(overview, total, kind)),
  );
}

function busiest(title, rows, address, describe) {
  const most = Math.max(1, ...rows.map(({ calls }) => calls));
  const row = (one) =>
    h(
      "li",
      address(one.name)
        ? link(address(one.name), one.name)
        : h("span.muted", one.name ? "names that are no tool's" : "no user named"),
      h("small", [counted(one.calls, "call"), ...describe(one)].filter(Boolean).join(" · ")),
      h("meter", { value: one.calls, max: most, "aria-hidden": true }),
    );
  return h(
    "section.card.stack",
    h("h2", title),
    rows.length ? h("ul.ranking", rows.map(row)) : h("p.muted", "None in this time."),
  );
}

function use(overview, setup) {
  const { since, series, tools, users } = overview;
  const total = sum(series);
  const isEmpty = !total.requests && !total.calls;
  return [
    isEmpty && howToConnect(setup),
    charts(overview, total),
    !isEmpty &&
      h(
        ".sides",
        busiest(
          "Top tools",
          tools,
          (tool) => tool !== "other" && href("runs", "", { since, tool }),
          (one) => [one.failed_calls && `${count(one.failed_calls)} failed or denied`],
        ),
        busiest(
          "Top users",
          users,
          (user) => user && href("runs", "", { since, user }),
          (one) => [one.tokens && counted(one.tokens, "token"), one.cost_usd && dollars(one.cost_usd)],
        ),
      ),
  ];
}

export function Overview({ query, waiting }) {
  const setup = useSetup();
  const usual = setup.data?.demo_questions.length ? "minute" : "hour";
  const step = RANGES.has(query.step) ? query.step : usual;
  const overview = useLoaded(setup.data ? `admin/overview?step=${step}` : null);
  const setStep = (next) => go(href("overview", "", { step: next }), { replace: true });
  return [
    heading("Overview", "Use and cost, and what needs you.", field("Range", select(step, setStep, RANGES))),
    whenLoaded([useHealth(), waiting, overview, setup], (servers, approvals, ...rest) => [
      attention(servers.data, approvals.data),
      use(...rest),
    ]),
  ];
}
