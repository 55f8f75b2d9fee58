// One measure over time, as bars. Each bar leads to the runs of its time.

import { go, href } from "../lib/routes.js";
import { h } from "../lib/view.js";
import { link } from "./basics.js";

const HEIGHT = 100;
const A_DAY = 86_400;
const AGO = { 60: "an hour ago", 3600: "a day ago", [A_DAY]: "30 days ago" }; // by the step

// Days are counted in UTC.
const when = (time, step) =>
  step < A_DAY
    ? new Date(time * 1000).toLocaleTimeString([], { timeStyle: "short" })
    : new Date(time * 1000).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });

// `measure` gives the value of one point, or of all of them summed, and null if it has none.
export function chart(
  { series, step, since },
  total,
  { title, measure, format, tone = "plain", filter, note },
) {
  const most = Math.max(...series.map(measure));
  const bar = (point, at) => {
    const value = measure(point);
    const height = value ? Math.max((value / most) * HEIGHT, 2) : 0;
    const onClick = () => go(href("runs", "", { since: point.time, until: point.time + step, ...filter }));
    return h(
      "g",
      { onClick },
      h("title", `${when(point.time, step)}: ${value === null ? "none" : format(value)}`),
      h("rect.slot", { x: at, width: 1, height: HEIGHT }),
      h("rect.bar", { x: at + 0.12, y: HEIGHT - height, width: 0.76, height }),
    );
  };
  const peak = most > 0 ? `peak ${format(most)}` : "";
  const picture = {
    viewBox: `0 0 ${series.length} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} over time. ${peak}`,
  };
  return h(
    `section.card.chart.${tone}`,
    h("h2", link(href("runs", "", { since, ...filter }), title)),
    h(
      ".figure",
      h("strong", measure(total) === null ? "–" : format(measure(total))),
      h("small", note ?? peak),
    ),
    h("svg", picture, series.map(bar)),
    h(".axis", h("small", AGO[step]), h("small", "now")),
  );
}
