// The console's start: signing in, and then the shell around the screens.
//
//   lib/       the one way to draw, load, act, keep a draft and navigate
//   parts/     what several screens show
//   screens/   one folder or file for each entry of the navigation

import { Outcome, useActions } from "./lib/acting.js";
import { accepted, send, session, setKey } from "./lib/api.js";
import { go } from "./lib/routes.js";
import { h, render, useEffect, useState } from "./lib/view.js";
import { bound, field, Problem } from "./parts/basics.js";
import { brand, Shell } from "./shell.js";

// Only a clear answer opens the shell.
async function signIn(key) {
  const response = await send("GET", "admin/setup", undefined, { key });
  if (response.status === 401) throw new Error("That key is not known here.");
  if (response.status !== 403) await accepted(response);
  setKey(key);
  session.set({ key, role: response.ok ? "admin" : "approver" });
}

function SignIn({ known, notice }) {
  const [key, setTyped] = useState(known ?? "");
  const actions = useActions(key);
  useEffect(() => void (known && actions.run("Sign in", () => signIn(known))), []);
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    ...bound(key, setTyped),
  });
  return h(
    "main.sign-in",
    h(
      "form.card.stack",
      h("h1", brand()),
      notice && h(Problem, notice),
      field("Key", input, "The admin key, or an approver's. It is kept in this tab only."),
      actions.button("Sign in", () => signIn(key.trim()), ".primary"),
      h(Outcome, { of: actions }),
    ),
  );
}

function Console() {
  const { key, role, notice } = session.use();
  return role ? h(Shell, { role }) : h(SignIn, { key, known: key, notice });
}

function takeKeyFromLink() {
  if (!location.hash.startsWith("#key=")) return;
  setKey(location.hash.slice("#key=".length));
  go(location.pathname, { replace: true });
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
addEventListener("hashchange", takeKeyFromLink);
takeKeyFromLink();
document.body.replaceChildren();
render(h(Console), document.body);
