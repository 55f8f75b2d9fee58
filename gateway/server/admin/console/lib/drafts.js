// The one way to keep unsaved work: it outlasts navigation and a reload, for as long as the tab is open.

import { parse } from "./api.js";
import { shared } from "./view.js";

const PREFIX = "draft:";
const drafts = new Map();
const guards = [];

// A shared value that is kept in the tab's storage. Setting it to null discards it.
export function draft(name) {
  if (!drafts.has(name)) drafts.set(name, shared(parse(sessionStorage.getItem(PREFIX + name) ?? "null")));
  return drafts.get(name);
}

export function useDraft(name) {
  return [draft(name).use(), draft(name).set];
}

// Closing the tab or signing out is to be confirmed while `isAtRisk` says so.
export const guard = (isAtRisk) => guards.push(isAtRisk);
export const hasUnsavedWork = () => guards.some((isAtRisk) => isAtRisk());
export const namesOfDrafts = () =>
  [...new Set([...drafts.keys(), ...storedNames()])].filter((name) => draft(name).get() !== null);

const storedNames = () =>
  Object.keys(sessionStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => key.slice(PREFIX.length));

export function discardAll() {
  drafts.clear();
  guards.length = 0;
  sessionStorage.clear();
}

addEventListener("beforeunload", (event) => hasUnsavedWork() && event.preventDefault());
addEventListener("pagehide", () => {
  // The smallest first, in case the storage has no room for a long chat.
  const texts = [...drafts].map(([name, value]) => [name, JSON.stringify(value.get())]);
  for (const [name, text] of texts.sort((one, other) => one[1].length - other[1].length)) {
    sessionStorage.setItem(PREFIX + name, text);
  }
});
