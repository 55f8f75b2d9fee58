import { chat, list } from "./api.js";
import { callCard } from "./calls.js";
import { duration, empty, field, fill, h, heading, options, problem } from "./dom.js";

// The conversation outlives the page, so that one can go and approve a call and come back.
const log = h(".log", { role: "log" });
let messages = [];
let chosen = "";
let asking;

function begin() {
  asking?.abort();
  messages = [];
  fill(log, empty("Ask something", "Each call shows here with its arguments, decision, result and time."));
}
begin();

async function answer(turn, signal) {
  const cards = new Map();
  const began = performance.now();
  let [text, paragraph, run, tokens] = ["", null, "", 0];
  const body = { model: chosen, messages, stream: true, stream_options: { include_usage: true } };
  for await (const chunk of chat(body, signal)) {
    run = chunk.run ?? run;
    tokens = chunk.usage?.total_tokens ?? tokens;
    for (const call of chunk.gateway?.calls ?? []) {
      const card = callCard(call);
      if (cards.has(call.id)) cards.get(call.id).replaceWith(card);
      else turn.append(card);
      cards.set(call.id, card);
      paragraph = null;
    }
    const said = chunk.choices?.[0]?.delta?.content;
    if (typeof said === "string") text += said;
    if (typeof said === "string" && (paragraph || said.trim())) {
      paragraph ??= turn.appendChild(h("p.said"));
      paragraph.append(paragraph.firstChild ? said : said.trimStart());
    }
    log.scrollTop = log.scrollHeight;
  }
  const totals = `${tokens} tokens · ${duration((performance.now() - began) / 1000)} · `;
  turn.append(h("small", totals, h("a", { href: `#/runs/${run}` }, "Open run")));
  return text;
}

async function say(input) {
  const content = input.value.trim();
  if (!content || asking) return;
  const turn = h(".turn");
  const history = messages;
  log.querySelector(".empty")?.remove();
  log.append(h("p.asked", content), turn);
  history.push({ role: "user", content });
  input.value = "";
  asking = new AbortController();
  try {
    history.push({ role: "assistant", content: await answer(turn, asking.signal) });
  } catch (error) {
    history.pop();
    input.value ||= content; // sending it again resumes the run
    turn.append(problem(error));
  }
  asking = null;
  log.scrollTop = log.scrollHeight;
}

export async function playground() {
  const names = (await list("v1/config/agents")).map((agent) => agent.id);
  const known = h("datalist", { id: "models" }, options(names.map((name) => [name])));
  chosen ||= names[0] ?? "";
  const model = h("input", {
    list: "models",
    value: chosen,
    required: true,
    oninput: () => (chosen = model.value),
  });
  list("admin/v1/models").then(
    (models) => {
      fill(known, options(models.map(({ id }) => [id])));
      model.value = chosen ||= models[0]?.id ?? "";
    },
    () => (model.placeholder = "Type a model's name"),
  );

  const input = h("textarea", { rows: 2, placeholder: "Message", ariaLabel: "Message" });
  const form = h("form.composer", input, h("button.primary", "Send"));
  form.onsubmit = (event) => {
    event.preventDefault();
    if (model.reportValidity()) say(input);
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const controls = h(
    ".row",
    field("Agent or model", model),
    known,
    h("button", { onclick: begin }, "New chat"),
  );
  return [heading("Playground", "Real calls, under the real rules.", controls), log, form];
}
