// One tool call, as the playground and a run's timeline show it.

import { badge, code, duration, h } from "./dom.js";

export const outcomeTone = (outcome) =>
  ({ ok: "good", denied: "warn" })[outcome] ?? (outcome ? "bad" : "plain");

function state(call) {
  if (call.outcome) return badge(call.outcome.replaceAll("_", " "), outcomeTone(call.outcome));
  if (call.waiting_for) return badge(`waiting for the ${call.waiting_for}`, "warn");
  const now = call.state ?? "running"; // a stream's updates have no state
  return badge(now, now === "running" ? "busy" : "plain");
}

function progress({ progress: done, total, message }) {
  return h(".progress", h("progress", total ? { value: done, max: total } : {}), message);
}

function readable(result) {
  return /^\{"error":/.test(result) && result.endsWith("}}")
    ? (JSON.parse(result).error.message ?? result)
    : result;
}

export function callCard(call) {
  const decision = [
    call.rule ?? (call.outcome === "ok" && "allowed by default"),
    call.approver && `decided by ${call.approver}`,
  ];
  const result = call.outcome === "ok" ? call.result : call.result && readable(call.result);
  return h(
    "section.call",
    h(
      "header",
      h("code", call.name),
      h("span.muted", call.server),
      state(call),
      h("span.time", duration(call.seconds || null)),
    ),
    h(
      ".sides",
      h("", h("h3", "Arguments"), code(call.arguments)),
      result && h("", h("h3", "Result"), code(result)),
    ),
    !call.outcome && call.progress && progress(call.progress),
    decision.some(Boolean) && h("footer", decision.filter(Boolean).join(" · ")),
  );
}
