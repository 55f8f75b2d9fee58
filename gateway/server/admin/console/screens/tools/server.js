// A tool server's card: its health, its sign-in, and its changed tools.

import { Outcome, useActions } from "../../lib/acting.js";
import { api } from "../../lib/api.js";
import { counted } from "../../lib/format.js";
import { href } from "../../lib/routes.js";
import { h, useEffect, useRef, useState } from "../../lib/view.js";
import { badge, code, link, Paged, warning, withNames } from "../../parts/basics.js";
import { comparison } from "../../parts/comparison.js";
import { SOURCES } from "../../parts/directory.js";

function health({ up, needs_login }) {
  if (needs_login) return badge("needs a sign-in", "warn");
  return up ? badge("up", "good") : badge("down", "bad");
}

const change = ({ name, was, now }) =>
  h(
    ".stack",
    h("h3", h("code", name), badge(was ? "changed" : "new")),
    comparison(was, now, ["Pinned", "Now"]),
  );

export function Server({ server }) {
  // What is being compared holds still, so that only what the person has seen is accepted.
  const [compared, setCompared] = useState();
  const actions = useActions();
  const path = `admin/servers/${encodeURIComponent(server.name)}`;

  async function signIn() {
    const { url, redirect_uri } = await api("POST", `${path}/login`);
    return h(
      ".stack",
      h(
        "p",
        h("a", { href: url, target: "_blank", rel: "noopener" }, "Go on to the provider"),
        ". The link works once, for 10 minutes.",
      ),
      redirect_uri && [h(".label", "The redirect URI to register"), code(redirect_uri)],
    );
  }
  async function accept() {
    const { accepted } = await api("POST", `${path}/accept`, { digest: compared.digest });
    setCompared(null);
    return `Accepted ${counted(accepted.length, "tool")}.`;
  }
  const compare = (label) => actions.button(label, async () => setCompared(server));
  const isStale = compared && compared.digest !== server.digest;
  const isOpen = compared && server.digest;
  const opened = useRef();
  useEffect(() => opened.current?.focus({ preventScroll: true }), [compared]);
  const isAcceptanceStale = typeof actions.result === "string" && server.changed.length > 0;
  return h(
    `section.card.stack.server${isOpen ? ".wide" : ""}`,
    h("h2", server.name, health(server)),
    h(
      "p.muted",
      [
        SOURCES[server.type],
        counted(server.tool_count, "tool"),
        server.plugin && "plugin",
        server.pin && "pinned",
      ]
        .filter(Boolean)
        .join(" · "),
      " · ",
      link(href("runs", "", { server: server.name }), "runs"),
    ),
    !server.up &&
      !server.needs_login &&
      h("p.notice.bad", withNames(server.last_error ?? "It has not been tried yet.")),
    server.problems.length > 0 &&
      h(
        "details",
        h("summary", counted(server.problems.length, "problem")),
        code(server.problems.join("\n")),
      ),
    server.takes_login && h(".row", actions.button(server.needs_login ? "Sign in" : "Sign in again", signIn)),
    server.changed.length > 0 &&
      !isOpen &&
      h(".row", badge(`${counted(server.changed.length, "tool")} withheld`, "warn"), compare("Compare")),
    isOpen && [
      h(".stack.opened", { ref: opened, tabIndex: -1 }, h(Paged, { items: compared.changed, show: change })),
      isStale && warning("Its tools have changed again since this was opened."),
      h(
        ".row",
        isStale
          ? compare("Compare again")
          : actions.button(`Accept ${counted(compared.changed.length, "tool")}`, accept, ".primary"),
        h("button", { onClick: () => setCompared(null) }, "Close"),
      ),
    ],
    h(Outcome, { of: isAcceptanceStale ? {} : actions }),
  );
}
