import { useDraft } from "../../lib/drafts.js";
import { duration, tokens } from "../../lib/format.js";
import { href } from "../../lib/routes.js";
import { h, useLayoutEffect, useRef } from "../../lib/view.js";
import { bound, empty, field, heading, link, Problem, suggestions, warning } from "../../parts/basics.js";
import { callCard, FollowedCall, runOf } from "../../parts/call.js";
import { useModelIds, useSetup } from "../../parts/directory.js";
import { markdown } from "../../parts/markdown.js";
import { asking, begin, chat, noteCall, say, stop } from "./chat.js";

const CUT_OFF = {
  length: "The answer was cut off at a limit.",
  content_filter: "The provider's content filter cut the answer off.",
};
const NEAR_THE_END = 40; // pixels

const asksTheUser = (turn, calls) =>
  turn.finish &&
  Object.values(calls).some(
    (call) =>
      call.waiting_for === "user" &&
      (turn.settled ? [turn.settled] : turn.parts.map((part) => part.call)).some(
        (id) => id && runOf(id) === runOf(call.id),
      ),
  );

function Turn({ turn, calls, isUnderWay, isPast }) {
  const all = Object.values(calls);
  const part = ({ text, call }) => {
    if (!call) return markdown(text);
    return isUnderWay
      ? callCard(calls[call], all)
      : h(FollowedCall, { key: call, call: calls[call], all, onEnd: noteCall });
  };
  const totals = turn.finish && [h("span", tokens(turn.usage)), h("span", duration(turn.seconds))];
  return [
    h("p.asked", turn.asked),
    h(
      ".turn",
      turn.parts.map(part),
      isPast &&
        asksTheUser(turn, calls) &&
        warning("The conversation has moved on, so a yes no longer counts for this."),
      turn.refusal && warning(`The model refused: ${turn.refusal}`),
      CUT_OFF[turn.finish] && warning(CUT_OFF[turn.finish]),
      turn.finish && !turn.text && !turn.refusal && h("p.muted", "The model said nothing."),
      turn.error && h(Problem, turn.error),
      !isUnderWay &&
        !turn.finish &&
        !turn.error &&
        warning("Stopped before the answer. A call that was under way still ends."),
      isUnderWay
        ? h("p.muted.working", "Working…")
        : h(
            "footer",
            totals,
            turn.settled && link(href("runs", runOf(turn.settled)), "Open the call's run"),
            turn.run && link(href("runs", turn.run), "Open run"),
          ),
    ),
  ];
}

// It follows the answer only while the person is at its end.
function Log({ turns, calls, isBusy }) {
  const log = useRef();
  const follows = useRef(true);
  useLayoutEffect(() => void (follows.current = true), [turns.length]);
  useLayoutEffect(() => void (follows.current && (log.current.scrollTop = log.current.scrollHeight)));
  const onScroll = ({ target }) =>
    (follows.current = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END);
  return h(
    ".log",
    { role: "log", "aria-label": "Conversation", "aria-busy": isBusy, tabIndex: 0, ref: log, onScroll },
    turns.map((turn, at) =>
      h(Turn, {
        turn,
        calls,
        isUnderWay: isBusy && at === turns.length - 1,
        isPast: at < turns.length - (isBusy ? 2 : 1),
      }),
    ),
    !turns.length &&
      empty("Ask something", "Each call shows here with its arguments, decision, result and time."),
  );
}

export function Playground() {
  const { turns, calls } = chat.use();
  const isBusy = asking.use() !== null;
  const [typed, setTyped] = useDraft("message");
  const [chosen, setChosen] = useDraft("model");
  const [models, questions] = [useModelIds(), useSetup().data?.demo_questions ?? []];
  const model = chosen ?? models[0] ?? "";
  const modelInput = useRef();

  const ask = (text, options) => {
    const canAsk = text && !asking.get() && modelInput.current.reportValidity();
    if (canAsk) say(model.trim(), text, options);
    return canAsk;
  };
  const onSubmit = (event) => {
    event.preventDefault();
    if (ask(typed?.trim())) setTyped(null);
  };
  const onKeyDown = (event) =>
    event.key === "Enter" && !event.shiftKey && !event.isComposing && onSubmit(event);
  const newChat = () => (!isBusy || confirm("Stop this turn, and begin a new chat?")) && begin();
  const shortcut = (label, text = label, options) =>
    h("button.chip", { onClick: (event) => event.detail < 2 && ask(text, options) }, label);

  const last = turns.at(-1);
  const replies = (last && asksTheUser(last, calls) ? ["yes", "no"] : questions).map((text) =>
    shortcut(text),
  );
  return [
    heading(
      "Playground",
      "Real calls, under the real rules.",
      h(
        ".row",
        field(
          "Agent or model",
          h("input", { list: "models", required: true, ref: modelInput, ...bound(model, setChosen) }),
        ),
        suggestions("models", models),
        h("button", { onClick: newChat }, "New chat"),
      ),
    ),
    h(Log, { turns, calls, isBusy }),
    !isBusy &&
      h(".row.chips", last && !last.finish && shortcut("Try again", last.asked, { again: true }), replies),
    h(
      "form.composer",
      { onSubmit },
      h("textarea", {
        rows: 2,
        placeholder: "Message",
        "aria-label": "Message",
        onKeyDown,
        ...bound(typed ?? "", setTyped),
      }),
      isBusy
        ? h(
            "button.danger",
            { key: "stop", type: "button", onClick: (event) => event.detail < 2 && stop() },
            "Stop",
          )
        : h("button.primary", { key: "send" }, "Send"),
    ),
  ];
}
