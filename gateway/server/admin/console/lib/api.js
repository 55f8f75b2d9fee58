// Calls to the gateway. Paths are relative, so the console also works behind a path prefix.

import { shared } from "./view.js";

// The key that this tab has signed in with, or why it has none.
export const session = shared({ key: sessionStorage.getItem("key") });

export function setKey(key, notice) {
  if (key) sessionStorage.setItem("key", key);
  else sessionStorage.removeItem("key");
  session.set({ key, notice });
}

// JavaScript would round a long integer, and then show or send another value than the one that runs.
export function parse(text) {
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, exact);
}

// `fetch` takes a header as bytes, one to a character.
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

export async function send(method, path, body, { headers, signal, key = session.get().key } = {}) {
  const text = typeof body === "object" ? JSON.stringify(body) : body;
  const request = {
    method,
    body: text,
    signal,
    headers: { Authorization: asHeader(`Bearer ${key}`), ...headers },
  };
  try {
    return await fetch(path, request);
  } catch {
    throw new Error("The gateway can't be reached.");
  }
}

// Throws the gateway's own words for a failure. Only its own 401 signs out, and not an upstream's.
export async function accepted(response) {
  if (response.ok) return response;
  if (response.status === 401 && (await send("GET", "admin/setup")).status === 401) {
    setKey(null, "The key has changed. Sign in again; your drafts are kept.");
  }
  const said = await response.json().catch(() => null);
  const message = said?.error?.message ?? `The gateway answered ${response.status}.`;
  throw Object.assign(new Error(message), {
    status: response.status,
    run: response.headers.get("x-gateway-run-id"),
  });
}

export async function api(...request) {
  const response = await accepted(await send(...request));
  const text = await response.text().catch(() => null);
  if (text === null) throw new Error("The gateway's answer broke off.");
  return parse(text);
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece, rest = ""; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((one) => one.startsWith("data: {"))) {
      const event = parse(line.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}
