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
  config: "Change",
};

export function status({ api, status, calls, finish_reason, asked_the_user }) {
  const failed = calls.filter(hasFailed);
  const isDenied = failed.every(({ outcome }) => outcome === "denied");
  if (api === "config") return badge("changed");
  if (status === null) return badge("under way", "busy");
  if (status === HUNG_UP) return badge("broken off", "warn");
  if (status >= 400 && api !== "tools") return badge(`error ${status}`, "bad");
  if (failed.length)
    return badge(
      `${counted(failed.length, "call")} ${isDenied ? "denied" : "failed"}`,
      isDenied ? "warn" : "bad",
    );
  if (status >= 400) return badge(`error ${status}`, "bad");
  if (["length", "content_filter"].includes(finish_reason)) return badge("cut off", "warn");
  if (calls.some(({ state }) => state !== "done"))
    return badge(asked_the_user ? "asked the user" : "call not made yet");
  return badge("answered", "good");
}

export function changeInWords({ change, agent }) {
  if (change.sections) return `Reloaded: ${change.sections.join(", ")}`;
  if (change.accepted) return `Accepted ${counted(change.accepted.length, "tool")} of ${change.server}`;
  if (change.released) return `Released a claim of ${change.released.tool}`;
  return `${change.after ? "Saved" : "Deleted"} the agent ${agent}`;
}
