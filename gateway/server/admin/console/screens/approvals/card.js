// One call that waits for an operator, or several of one script.
import { Outcome, useActions } from "../../lib/acting.js";
import { api, session } from "../../lib/api.js";
import { useDraft } from "../../lib/drafts.js";
import { count, counted, moment, words } from "../../lib/format.js";
import { href } from "../../lib/routes.js";
import { h, useState } from "../../lib/view.js";
import { badge, bound, code, facts, field, link, Paged, table, warning } from "../../parts/basics.js";

export const openRun = ({ run }) => session.get().role === "admin" && link(href("runs", run), "Open run");

export function whatCameOf({ outcome, call }) {
  if (outcome !== "approved") return "It did not run.";
  if (call.outcome === "ok") return "It ran.";
  if (call.outcome) return `It ended as ${words(call.outcome)}.`;
  return (
    { running: "It is running.", abandoned: "It was never sent." }[call.state] ?? "It has not been sent yet."
  );
}

function listOf(card) {
  const row = ({ id, tool, arguments: values }) => ({
    key: id,
    cells: [h("code", tool), code(JSON.stringify(values))],
  });
  return h(
    ".calls",
    h(Paged, { items: card, show: row, around: (rows) => table(["Tool", "Arguments"], rows) }),
  );
}

export function Card({ card, waiting, decided, split }) {
  const first = waiting.get(card[0].id) ?? card[0];
  const [reason, setReason] = useDraft(`reason:${first.id}`);
  const [given, setGiven] = useState();
  const actions = useActions();
  const ids = card.map(({ id }) => id).filter((id) => waiting.has(id));
  const [all, them] = card.length > 1 ? [` all ${count(ids.length || card.length)}`, "them"] : ["", "it"];
  const decide = (approve) => async () => {
    const { client_gone } = await api("POST", "admin/approvals", { ids, approve, reason });
    setGiven(approve ? "approved" : "denied");
    if (!approve) return `You denied ${them}.`;
    return client_gone
      ? warning(
          `You approved ${them}, but the client has gone. Nothing runs unless the request is sent again.`,
        )
      : `You approved ${them}.`;
  };
  // The gateway's record has the last word, since its answer to a press may have been lost.
  const recorded = card.map(({ id }) => decided.get(id)).find(Boolean);
  const verdict = ids.length && !given ? null : (recorded?.outcome ?? given);
  const isOpen = (ids.length > 0 && !given) || actions.busy;
  const whenOpen = first.client_gone ? badge("client gone", "warn") : badge("waiting", "busy");
  const tools = [...new Set(card.map(({ tool }) => tool))];
  return h(
    "section.card.stack.approval",
    h(
      "h2",
      h("code", tools.join(", ")),
      h("span.muted", card.length > 1 ? `${counted(card.length, "call")} of one script` : first.server),
      verdict
        ? badge(verdict, verdict === "approved" ? "good" : "warn")
        : ids.length
          ? whenOpen
          : badge("no longer waiting"),
    ),
    [...new Set(card.map((one) => one.reason))].slice(0, 5).map((text) => h("p", text)),
    card.length > 1 ? listOf(card) : code(first.arguments),
    facts({
      User: first.user,
      Key: first.key,
      Agent: first.agent,
      Asked: moment(first.created),
      Lapses: moment(first.expires),
      Run: openRun(first),
    }),
    isOpen &&
      first.client_gone &&
      warning("Its client has gone, so it runs only if the request is sent again."),
    h(
      ".decision",
      isOpen && [
        field("Reason (optional)", h("input", { maxLength: 2000, ...bound(reason ?? "", setReason) })),
        actions.button(`Approve${all}`, decide(true), ".primary"),
        actions.button(`Deny${all}`, decide(false), ".danger"),
        card.length > 1 && h("button", { onClick: split }, "Decide one by one"),
      ],
      !isOpen &&
        !verdict &&
        !actions.error &&
        h("p.muted", "It was decided elsewhere, was withdrawn or has lapsed."),
      !isOpen && recorded && card.length === 1 && h("p.muted", whatCameOf(recorded)),
    ),
    h(Outcome, { of: verdict && actions.error && !actions.error.status ? {} : actions }),
  );
}
