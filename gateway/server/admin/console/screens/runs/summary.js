// A run in a few words, for the list and for its own page.

import { counted } from "../../lib/format.js";
import { badge } from "../../parts/basics.js";
import { hasFailed } from "../../parts/call.js";

const HUNG_UP = 499;

export const APIS = {
  chat: "Chat",
  messages: "Messages",
  responses: "Responses",
  mcp: "MCP",
  tools: "Direct call",
  relay: "Relayed",
  config: "Change",
};

// A run in a list has only some of its calls, and `counts` of them all.
export function status({ api, status, failed, calls, counts, finish_reason, asked_the_user }) {
  const failures = counts?.failed ?? calls.filter(hasFailed).length;
  const isDenied =
    failures === (counts?.denied ?? calls.filter(({ outcome }) => outcome === "denied").length);
  if (api === "config") return badge("changed");
  if (status === null) return badge("under way", "busy");
  if (status === HUNG_UP) return badge("broken off", "warn");
  if (failed) return badge(`error ${status}`, "bad");
  if (failures)
    return badge(`${counted(failures, "call")} ${isDenied ? "denied" : "failed"}`, isDenied ? "warn" : "bad");
  if (status >= 400) return badge(`error ${status}`, "bad");
  if (["length", "content_filter"].includes(finish_reason)) return badge("cut off", "warn");
  if (calls.some(({ state }) => state !== "done"))
    return badge(asked_the_user ? "asked the user" : "call not made yet");
  return badge("answered", "good");
}

export function changeInWords({ change, agent }) {
  if (change.sections) return `Reloaded: ${change.sections.join(", ")}`;
  if (change.accepted) return `Accepted ${counted(change.accepted.length, "tool")} of ${change.server}`;
  if (change.erased) return `Erased a user, with ${counted(change.erased.runs, "run")}`;
  if (change.action)
    return `${change.action[0].toUpperCase()}${change.action.slice(1)} the key ${change.key}`;
  if (change.released) return `Released a claim of ${change.released.tool}`;
  return `${change.after ? "Saved" : "Deleted"} the agent ${agent}`;
}
