import { counted, dollars, duration, moment, tokens, visible } from "../../lib/format.js";
import { OFTEN, SELDOM, useLoaded, whenLoaded } from "../../lib/loading.js";
import { href } from "../../lib/routes.js";
import { h, useEffect, useState } from "../../lib/view.js";
import { code, facts, heading, link, Problem } from "../../parts/basics.js";
import { callCard } from "../../parts/call.js";
import { comparison } from "../../parts/comparison.js";
import { useSetup } from "../../parts/directory.js";
import { markdown } from "../../parts/markdown.js";
import { APIS, changeInWords, status } from "./summary.js";

function step(title, round, ...content) {
  const { seconds, tokens: used, cost_usd } = round ?? {};
  const figures = [duration(seconds), used && counted(used, "token"), cost_usd && dollars(cost_usd)];
  return h("li", h("header.row", h("h2", title), h("small", figures.filter(Boolean).join(" · "))), content);
}

function change({ before, after, sections, removed, added, accepted, released, erased }) {
  if (erased) return h("p.muted", "The trail does not say who it was.");
  if (sections)
    return (
      removed.length + added.length > 0 &&
      comparison(removed.join("\n") || null, added.join("\n") || null, [
        "Permissions removed",
        "Permissions added",
      ])
    );
  if (accepted) return accepted.map(({ was, now }) => comparison(was, now));
  if (released)
    return [
      code(`${released.per} = ${JSON.stringify(released.value)}`),
      link(href("runs", released.run), "The run that held it"),
    ];
  return comparison(before, after);
}

function ending(run) {
  if (run.status === null) return step("Under way", null, h("p.muted", "It has no answer yet."));
  const answer = run.answer && markdown(run.answer);
  if (run.status === 499)
    return step(
      "Broken off",
      null,
      h("p.muted", run.error ?? "The client hung up before it had the answer."),
      answer,
    );
  if (run.failed)
    return step(`Failed with ${run.status}`, null, h(Problem, run.error ?? "The log has the cause."));
  if (!run.model) return null;
  const cut = ["length", "content_filter"].includes(run.finish_reason) && "Cut off";
  const said = run.asked_the_user
    ? "The gateway asked the user to approve."
    : run.finish_reason === "tool_calls"
      ? "The model called the client's own tools."
      : "The client got the model's answer.";
  return step(
    cut || (run.asked_the_user ? "Asked the user" : "Answer"),
    run.last_round,
    answer || h("p.muted", said),
  );
}

function question(run, keepsTranscripts) {
  if (run.question != null) return step("Question", null, h("p.prose.question", visible(run.question)));
  const howTo = [
    "Questions and answers are not kept. To keep them, put ",
    h("code", "audit: {transcripts: true}"),
    " in the file.",
  ];
  return (
    run.model &&
    step("Question", null, h("p.muted", keepsTranscripts ? "No question was kept for this request." : howTo))
  );
}

function timeline(run, keepsTranscripts) {
  const calls = new Map(run.calls.map((call) => [call.id, call]));
  const round = (one, at) =>
    step(
      run.model ? `Round ${at + 1}` : "Call",
      one,
      one.text && markdown(one.text),
      one.calls.map((id) => callCard(calls.get(id), run.calls)),
    );
  return h("ol.timeline", question(run, keepsTranscripts), run.timeline.map(round), ending(run));
}

function turns({ parent, next }) {
  const later = (id, at) =>
    link(href("runs", id), next.length > 1 ? `Next turn, try ${at + 1} →` : "Next turn →");
  return (
    (parent || next.length > 0) &&
    h(
      ".row.turns",
      h("span", parent && link(href("runs", parent), "← Turn before")),
      h(".row", next.map(later)),
    )
  );
}

function details(run, { transcripts }) {
  const like = (name, more) => run[name] && link(href("runs", "", { [name]: run[name], ...more }), run[name]);
  return [
    h(
      ".card",
      facts({
        Result: status(run),
        Time: moment(run.time),
        Kind: APIS[run.api],
        User: like("user"),
        Groups: run.groups.join(", "),
        Key: like("key"),
        Agent: like("agent"),
        Model: like("model"),
        Thread: like("thread", { key: run.key, user: run.user }),
        Usage: run.model && tokens(run.usage),
        Cost: run.cost_usd !== null && dollars(run.cost_usd),
        Took: !run.change && duration(run.seconds),
        Attempts: run.attempts > 1 && run.attempts,
      }),
    ),
    turns(run),
    run.change
      ? h("section.card.stack", h("h2", changeInWords(run)), change(run.change))
      : timeline(run, transcripts),
  ];
}

// A run that is over is loaded less often, since it may have a thousand calls.
export function Run({ id }) {
  const [every, setEvery] = useState(OFTEN);
  const run = useLoaded(`admin/runs/${encodeURIComponent(id)}`, every);
  const isOver = run.data?.status && run.data.calls.every(({ state }) => state === "done");
  useEffect(() => setEvery(isOver ? SELDOM : OFTEN), [isOver]);
  return [
    heading("Run", h("code", id), link(href("runs"), "All runs")),
    whenLoaded([run, useSetup()], details),
  ];
}
