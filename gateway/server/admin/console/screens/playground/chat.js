// The playground's conversation. It goes on while another screen is shown, such as to approve its call.
//
// A turn has what was `asked`, and `parts` in order: texts, and the ids of calls. The calls are kept apart,
// since one that asked the user goes on in the next turn.

import { accepted, api, events, send } from "../../lib/api.js";
import { draft, guard } from "../../lib/drafts.js";
import { shared } from "../../lib/view.js";

const fresh = () => ({
  thread: `console-${crypto.getRandomValues(new Uint32Array(2)).join("")}`,
  turns: [],
  calls: {},
});

export const chat = draft("chat");
if (!chat.get()) chat.set(fresh());

export const asking = shared(null); // the AbortController of the turn under way
guard(() => asking.get() !== null);

export const stop = () => asking.get()?.abort();

export function begin() {
  stop();
  chat.set(fresh());
}

export function noteCall(call) {
  chat.set({ ...chat.get(), calls: { ...chat.get().calls, [call.id]: call } });
}

// A turn with no answer stays in the history, so that the model learns of the calls that it made.
const messagesOf = (turns) =>
  turns.flatMap(({ asked, text, finish }) => [
    { role: "user", content: asked },
    ...(finish ? [{ role: "assistant", content: text }] : []),
  ]);

function after(turn, chunk) {
  const { delta = {}, finish_reason } = chunk.choices?.[0] ?? {};
  const next = { ...turn, usage: chunk.usage ?? turn.usage, finish: finish_reason ?? turn.finish };
  if (delta.refusal) next.refusal = (turn.refusal ?? "") + delta.refusal;
  if (typeof delta.content === "string" && delta.content) {
    const last = turn.parts.at(-1)?.text;
    next.text += delta.content;
    next.parts = [
      ...(last === undefined ? turn.parts : turn.parts.slice(0, -1)),
      { text: (last ?? "") + delta.content },
    ];
  }
  for (const call of chunk.gateway?.calls ?? []) {
    const isNew = !chat.get().turns.some(({ parts }) => parts.some((part) => part.call === call.id));
    if (call.parent)
      next.settled ??= next.parts.some((part) => part.call === call.parent) ? undefined : call.id;
    else if (isNew) next.parts = [...next.parts, { call: call.id }];
    else if (!next.parts.some((part) => part.call === call.id)) next.settled = call.id;
    chat.get().calls[call.id] = call; // it is drawn with the turn. A copy for each of a thousand would crawl.
  }
  return next;
}

// With `again`, it takes the last turn's place, and the gateway resumes that turn's run.
export async function say(model, asked, { again = false } = {}) {
  const { thread, turns } = chat.get();
  const earlier = again ? turns.slice(0, -1) : turns;
  asking.set(new AbortController());
  const { signal } = asking.get();
  const began = performance.now();
  let turn = { asked, text: "", parts: again ? turns.at(-1).parts.filter(({ call }) => call) : [] };
  const show = (next) => {
    turn = next;
    if (chat.get().thread === thread) chat.set({ ...chat.get(), turns: [...earlier, turn] });
  };
  show(turn);
  try {
    const body = {
      model,
      messages: messagesOf([...earlier, turn]),
      stream: true,
      stream_options: { include_usage: true },
    };
    const headers = { "x-gateway-trace": "1", "x-gateway-thread": thread };
    const response = await accepted(
      await send("POST", "admin/v1/chat/completions", body, { headers, signal }),
    );
    show({ ...turn, run: response.headers.get("x-gateway-run-id") });
    for await (const chunk of events(response)) show(after(turn, chunk));
    show({ ...turn, seconds: (performance.now() - began) / 1000 });
  } catch (error) {
    // A provider's error reaches a client as it came. The audit trail says whose it is.
    const id = error.run ?? turn.run;
    const run = id && !signal.aborted && (await api("GET", `admin/runs/${id}`).catch(() => null));
    show({ ...turn, run: id, finish: null, error: signal.aborted ? null : (run?.error ?? error.message) });
  }
  asking.set(null);
}
