import { moment } from "../../lib/format.js";
import { useLoaded, whenLoaded } from "../../lib/loading.js";
import { h, useRef, useState } from "../../lib/view.js";
import { badge, code, empty, heading, Paged, table } from "../../parts/basics.js";
import { Card, openRun, whatCameOf } from "./card.js";

// A card stays where it is until it is cleared, and new ones go last, so that none slides under a pointer.
// A script's calls that arrive together share one. A later call never joins a card that may have been read.
function List({ pending, decided }) {
  const cards = useRef([]);
  const [, redraw] = useState();
  const waiting = new Map(pending.map((approval) => [approval.id, approval]));
  const seen = new Set(cards.current.flat().map(({ id }) => id));
  const unseen = pending.toReversed().filter(({ id }) => !seen.has(id));
  cards.current.push(...Map.groupBy(unseen, ({ script, id }) => script ?? id).values());

  const isOpen = (card) => card.some(({ id }) => waiting.has(id));
  const rearrange = (next) => redraw((cards.current = next));
  const split = (card) => () =>
    rearrange(cards.current.flatMap((one) => (one === card ? card.map((call) => [call]) : [one])));
  const show = (card) =>
    h(Card, { key: `${card[0].id} ${card.length}`, card, waiting, decided, split: split(card) });
  return [
    h(Paged, { items: cards.current, show }),
    !waiting.size && empty("Nothing is waiting", "A call that needs an operator shows here by itself."),
    !cards.current.every(isOpen) &&
      h(
        ".row.more",
        h("button", { onClick: () => rearrange(cards.current.filter(isOpen)) }, "Clear finished"),
      ),
  ];
}

function history(decisions) {
  const row = (one) => ({
    key: one.id,
    cells: [
      moment(one.decided),
      [h("code", one.tool), h("small", one.user)],
      code(JSON.stringify(one.arguments)),
      [badge(one.outcome, one.outcome === "approved" ? "good" : "warn"), h("small", one.approvers_reason)],
      [whatCameOf(one), h("small", openRun(one))],
    ],
  });
  return h(
    "section.card.flush.history",
    h("h2.padded", "Your decisions"),
    table(["Time", "Tool", "Arguments", "Decision", "Then"], decisions.map(row)),
  );
}

export function Approvals({ waiting }) {
  const decisions = useLoaded("admin/approvals/decided").data?.data ?? [];
  const decided = new Map(decisions.map((one) => [one.id, one]));
  return [
    heading("Approvals", "Each call waits with exactly these arguments. The oldest is first."),
    whenLoaded(waiting, ({ data }) => h(List, { pending: data, decided })),
    decisions.length > 0 && history(decisions),
  ];
}
