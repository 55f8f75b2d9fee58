import { dollars, duration, moment, tokens } from "../../lib/format.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { href } from "../../lib/routes.js";
import { h } from "../../lib/view.js";
import { code, facts, heading, link, Problem } from "../../parts/basics.js";
import { callCard } from "../../parts/call.js";
import { comparison } from "../../parts/comparison.js";
import { markdown } from "../../parts/markdown.js";
import { APIS, changeInWords, status } from "./summary.js";

const step = (title, ...content) => h("li", h("h2", title), content);

function change({ before, after, sections, removed, added, accepted, released }) {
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
  if (run.status === null) return step("Under way");
  if (run.status === 499)
    return step("Broken off", h("p.muted", run.error ?? "The client hung up before it had the answer."));
  if (run.error) return step(`Failed with ${run.status}`, h(Problem, run.error));
  const cut = ["length", "content_filter"].includes(run.finish_reason) && "Cut off";
  return step(cut || (run.asked_the_user ? "Asked the user" : "Answered"));
}

function timeline(run) {
  const calls = new Map(run.calls.map((call) => [call.id, call]));
  const round = ({ text, calls: ids }, at) =>
    step(
      run.model ? `Round ${at + 1}` : "Call",
      text && markdown(text),
      ids.map((id) => callCard(calls.get(id))),
    );
  const earlier =
    run.parent &&
    h(
      "p",
      "It goes on from ",
      link(href("runs", run.parent), "an earlier run"),
      ". If that one asked the user, the call is shown there.",
    );
  return h("ol.timeline", step("Request", earlier), run.timeline.map(round), ending(run));
}

function details(run) {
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
    run.change ? h("section.card.stack", h("h2", changeInWords(run)), change(run.change)) : timeline(run),
  ];
}

export const Run = ({ id }) => [
  heading("Run", h("code", id), link(href("runs"), "All runs")),
  whenLoaded(useLoaded(`admin/runs/${encodeURIComponent(id)}`), details),
];
