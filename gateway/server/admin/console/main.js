// Signing in, navigation and the theme. Each page is a function from its route to its elements.

import { agents } from "./agents.js";
import { list, send, session } from "./api.js";
import { approvals } from "./approvals.js";
import { field, fill, h, problem, reporting } from "./dom.js";
import { playground } from "./playground.js";
import { runs } from "./runs.js";
import { tools } from "./tools.js";

const brand = () => h(".brand", h("img", { src: "console/icon.svg", alt: "" }), "Tool Gateway");

function signIn(message) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const status = h("", message && problem(message));
  const onsubmit = reporting(status, () => {
    session.key = key.value.trim();
    return start();
  });
  const hint = "The admin key, or an approver's. It is kept in this tab only.";
  const form = h("form.card.sign-in", { onsubmit }, brand(), field("Key", key, hint), status);
  form.append(h("button.primary", "Sign in"));
  fill(document.body, form);
  key.focus();
}

function signOut() {
  session.key = null;
  location.reload();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark =
    (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  root.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
}

function watchApprovals(count) {
  const look = async () => {
    const detail = await list("admin/approvals").catch((error) => error);
    fill(count, detail.length > 0 && detail.length);
    dispatchEvent(new CustomEvent("approvals", { detail }));
    setTimeout(look, 1000);
  };
  look();
}

function showShell(pages) {
  const main = h("main", { tabIndex: -1 });
  const count = h("span.count");
  const title = (name) => name[0].toUpperCase() + name.slice(1);
  const links = Object.keys(pages).map((name) =>
    h("a", { href: `#/${name}` }, title(name), name === "approvals" && count),
  );
  const settings = [
    h("button.quiet", { onclick: switchTheme }, "Theme"),
    h("button.quiet", { onclick: signOut }, "Sign out"),
  ];
  fill(document.body, h("aside", brand(), h("nav", links), h("footer", settings)), main);

  let leaving;
  const route = async (event) => {
    leaving?.abort();
    const { signal } = (leaving = new AbortController());
    const [path, query] = location.hash.slice(2).split("?");
    const [wanted, id] = path.split("/");
    const name = Object.hasOwn(pages, wanted) ? wanted : Object.keys(pages)[0];
    for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    document.title = `${title(name)} · Tool Gateway`;
    const where = { id: id && decodeURIComponent(id), query: new URLSearchParams(query), signal };
    const content = await pages[name](where).catch(problem);
    if (signal.aborted) return;
    fill(main, content).dataset.page = name;
    if (event) main.focus({ preventScroll: true });
  };
  addEventListener("hashchange", route);
  route();
  watchApprovals(count);
}

async function start() {
  if (!session.key) return signIn();
  const { status } = await send("GET", "admin/servers");
  if (status === 401) {
    session.key = null;
    return signIn("That key is not known here.");
  }
  showShell(status === 403 ? { approvals } : { playground, runs, approvals, tools, agents });
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
if (location.hash.startsWith("#key=")) {
  session.key = location.hash.slice(5);
  history.replaceState(null, "", location.pathname);
}
start().catch((error) => signIn(error.message));
