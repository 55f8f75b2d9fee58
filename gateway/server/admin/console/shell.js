// The navigation, and the screen that the address names.

import { discardAll, hasUnsavedWork } from "./lib/drafts.js";
import { useLoaded, SELDOM } from "./lib/loading.js";
import { href, route } from "./lib/routes.js";
import { h, useEffect, useLayoutEffect, useRef } from "./lib/view.js";
import { Agents } from "./screens/agents/agents.js";
import { Approvals } from "./screens/approvals/approvals.js";
import { Keys } from "./screens/keys/keys.js";
import { Overview } from "./screens/overview.js";
import { asking } from "./screens/playground/chat.js";
import { Playground } from "./screens/playground/playground.js";
import { Rules } from "./screens/rules.js";
import { Runs } from "./screens/runs/runs.js";
import { Tools } from "./screens/tools/tools.js";
import { Usage } from "./screens/usage.js";

const SCREENS = {
  admin: { Overview, Playground, Runs, Usage, Approvals, Tools, Rules, Agents, Keys },
  approver: { Approvals },
};

export const brand = () => h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), "Tool Gateway");

function signOut() {
  if (hasUnsavedWork() && !confirm("Sign out, and lose what is unsaved or under way?")) return;
  discardAll();
  location.replace(location.pathname);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = localStorage.theme = isDark ? "light" : "dark";
}

// A new place starts at its top with the focus, and one that is come back to is as it was left.
function useArrival(main, place) {
  const positions = useRef(new Map()).current;
  useLayoutEffect(() => {
    const element = main.current;
    const note = () => positions.set(place, element.scrollTop);
    element.scrollTop = positions.get(place) ?? 0;
    if (!element.contains(document.activeElement)) element.focus({ preventScroll: true });
    element.addEventListener("scroll", note);
    return () => element.removeEventListener("scroll", note);
  }, [place]);
}

export function Shell({ role }) {
  const { screen, id, query } = route.use();
  const titles = Object.keys(SCREENS[role]);
  const title = titles.find((one) => one.toLowerCase() === screen) ?? titles[0];
  const waiting = useLoaded("admin/approvals");
  const setup = useLoaded(role === "admin" ? "admin/setup" : null, SELDOM);
  const main = useRef();
  useArrival(
    main,
    title === "Runs" ? href(title, id, query) : href(title, ["Tools", "Keys"].includes(title) ? id : ""),
  );
  useEffect(() => void (document.title = `${title} · Tool Gateway`), [title]);

  const pills = { Approvals: waiting.data?.data.length, Playground: asking.use() && "busy" };
  const entry = (one) =>
    h(
      "a",
      { href: href(one.toLowerCase()), "aria-current": one === title ? "page" : undefined },
      one,
      pills[one] ? h("span.pill", pills[one]) : null,
    );
  return [
    h(
      "header.side",
      brand(),
      h("nav", titles.map(entry)),
      h(
        ".settings",
        h("button.quiet", { onClick: switchTheme }, "Theme"),
        h("button.quiet", { onClick: signOut }, "Sign out"),
      ),
    ),
    h(
      "main",
      { ref: main, tabIndex: 0, "data-screen": title },
      setup.data?.demo_questions.length > 0 &&
        h(
          "p.notice.demo",
          h("strong", "Demo. "),
          "The model is a scripted stand-in, with made-up tokens and prices. The gateway and its tools are real.",
        ),
      role === "approver" &&
        screen &&
        screen !== "approvals" &&
        h("p.notice.warn", "That link needs the admin key. An approver's key reaches only the approvals."),
      h(SCREENS[role][title], { id, query, waiting }),
    ),
  ];
}
