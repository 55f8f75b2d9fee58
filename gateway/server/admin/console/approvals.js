import { api, list } from "./api.js";
import { code, empty, facts, fill, h, heading, moment, problem, reporting } from "./dom.js";

function card(approval, decided) {
  const status = h("");
  const decide = (approve) =>
    reporting(status, async () => {
      await api("POST", `admin/approvals/${approval.id}`, { approve });
      decided(`${approve ? "Approved" : "Denied"} ${approval.tool}.`);
    });
  return h(
    "section.card.approval",
    h("h2", h("code", approval.tool), h("span.muted", approval.server)),
    h("p", approval.reason),
    approval.client_gone && h("p.muted", "Its client has gone, so it runs only if the request is sent again."),
    code(approval.arguments),
    facts({
      Key: approval.key,
      Agent: approval.agent,
      User: approval.user,
      Lapses: moment(approval.expires),
    }),
    h(
      ".row",
      h("button.primary", { onclick: decide(true) }, "Approve"),
      h("button.danger", { onclick: decide(false) }, "Deny"),
    ),
    status,
  );
}

export async function approvals({ signal }) {
  const [cards, shown] = [h(".stack"), new Map()];
  const status = h("p.muted", { role: "status" });
  const trouble = h("");
  const nothing = empty("Nothing is waiting", "A call that needs an operator shows here at once.");

  // Cards are never rebuilt and new ones go last, so that none slides under a pointer or takes the focus.
  const show = (pending) => {
    fill(trouble, pending instanceof Error && problem(pending));
    if (pending instanceof Error) return;
    for (const approval of pending.toReversed().filter(({ id }) => !shown.has(id))) {
      const decided = (text) => {
        fill(status, text);
        shown.get(approval.id).inert = true;
      };
      shown.set(approval.id, cards.appendChild(card(approval, decided)));
    }
    for (const [id, element] of shown) {
      if (pending.some((approval) => approval.id === id)) continue;
      element.inert = true;
      if (!cards.matches(":hover") || !pending.length) element.remove();
    }
    nothing.hidden = pending.length > 0;
  };
  show(await list("admin/approvals"));
  addEventListener("approvals", (event) => show(event.detail), { signal });
  return [
    heading("Approvals", "Each call waits with exactly these arguments.", status),
    trouble,
    cards,
    nothing,
  ];
}
