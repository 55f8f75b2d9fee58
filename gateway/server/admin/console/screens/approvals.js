import { Outcome, useActions } from "../lib/acting.js";
import { api, session } from "../lib/api.js";
import { useDraft } from "../lib/drafts.js";
import { moment } from "../lib/format.js";
import { whenLoaded } from "../lib/loading.js";
import { href } from "../lib/routes.js";
import { h, useRef, useState } from "../lib/view.js";
import { badge, bound, code, empty, facts, field, heading, link, Paged, warning } from "../parts/basics.js";

function Approval({ approval, isWaiting }) {
  const [reason, setReason] = useDraft(`reason:${approval.id}`);
  const [given, setGiven] = useState();
  const actions = useActions();
  const decide = (approve) => async () => {
    const { client_gone } = await api("POST", `admin/approvals/${approval.id}`, { approve, reason });
    setGiven(approve ? badge("approved", "good") : badge("denied", "warn"));
    if (!approve) return "You denied it. It will not run.";
    return client_gone
      ? warning("You approved it, but its client has gone. Nothing runs unless the request is sent again.")
      : "You approved it. It runs now, if the rules still allow it.";
  };
  const isOpen = (isWaiting && !given) || actions.busy;
  const whenOpen = approval.client_gone ? badge("client gone", "warn") : badge("waiting", "busy");
  return h(
    "section.card.stack.approval",
    h(
      "h2",
      h("code", approval.tool),
      h("span.muted", approval.server),
      given ?? (isWaiting ? whenOpen : badge("no longer waiting")),
    ),
    h("p", approval.reason),
    code(approval.arguments),
    facts({
      User: approval.user,
      Key: approval.key,
      Agent: approval.agent,
      Asked: moment(approval.created),
      Lapses: moment(approval.expires),
      Run: session.get().role === "admin" && link(href("runs", approval.run), "Open run"),
    }),
    isOpen &&
      approval.client_gone &&
      warning("Its client has gone, so it runs only if the request is sent again."),
    h(
      ".decision",
      isOpen && [
        field("Reason (optional)", h("input", { maxLength: 2000, ...bound(reason ?? "", setReason) })),
        actions.button("Approve", decide(true), ".primary"),
        actions.button("Deny", decide(false), ".danger"),
      ],
      !isOpen &&
        !actions.result &&
        !actions.error &&
        h("p.muted", "It was decided elsewhere, was withdrawn or has lapsed."),
    ),
    h(Outcome, { of: actions }),
  );
}

// A card stays where it is until it is cleared, and new ones go last, so that none slides under a pointer.
function List({ pending }) {
  const seen = useRef(new Map()).current;
  const [, redraw] = useState();
  for (const approval of pending.toReversed()) seen.set(approval.id, approval);
  const waiting = new Set(pending.map(({ id }) => id));
  const finished = [...seen.keys()].filter((id) => !waiting.has(id));
  const clear = () => redraw(finished.map((id) => seen.delete(id)));
  const show = (approval) => h(Approval, { key: approval.id, approval, isWaiting: waiting.has(approval.id) });
  return [
    h(Paged, { items: [...seen.values()], show }),
    !waiting.size && empty("Nothing is waiting", "A call that needs an operator shows here by itself."),
    finished.length > 0 && h(".row.more", h("button", { onClick: clear }, "Clear finished")),
  ];
}

export const Approvals = ({ waiting }) => [
  heading("Approvals", "Each call waits with exactly these arguments. The oldest is first."),
  whenLoaded(waiting, ({ data }) => h(List, { pending: data })),
];
