// Calls to the gateway. Paths are relative, so the console also works behind a path prefix.

export const session = {
  get key() {
    return sessionStorage.getItem("key");
  },
  set key(value) {
    if (value) sessionStorage.setItem("key", value);
    else sessionStorage.removeItem("key");
  },
};

// JavaScript would round a long integer, and then show or send another value than the one that runs.
export function parse(text) {
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, exact);
}

export function send(method, path, body, { headers, signal } = {}) {
  const text = typeof body === "object" ? JSON.stringify(body) : body;
  return fetch(path, {
    method,
    body: text,
    signal,
    headers: { Authorization: `Bearer ${session.key}`, ...headers },
  });
}

async function accepted(response) {
  if (response.ok) return response;
  const said = await response.json().catch(() => null);
  const message = said?.error?.message ?? `The gateway answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const api = async (...request) => parse(await (await accepted(await send(...request))).text());
export const list = async (path) => (await api("GET", path)).data;

export async function* chat(body, signal) {
  const options = { headers: { "x-gateway-trace": "1" }, signal };
  const response = await accepted(await send("POST", "admin/v1/chat/completions", body, options));
  yield { run: response.headers.get("x-gateway-run-id") };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece, rest = ""; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((one) => one.startsWith("data: {"))) {
      const chunk = parse(line.slice(6));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
