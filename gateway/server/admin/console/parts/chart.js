// One measure over time, as bars on a scale. The figure and each bar lead to the rows that they count.
import { go } from "../lib/routes.js";
import { h } from "../lib/view.js";
import { link } from "./basics.js";

const HEIGHT = 100;
const A_DAY = 86_400;

// Days are counted in UTC.
const when = (time, step) =>
  step < A_DAY
    ? new Date(time * 1000).toLocaleTimeString([], { timeStyle: "short" })
    : new Date(time * 1000).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });

// The top of the scale: a round number whose half is round too.
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return [1, 2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= most);
}

// `measure` gives the value of one point, or of all of them summed, and null if it has none. `address` gives
// where a range of time leads; it is called with no range for the whole.
export function chart(
  { series, step },
  total,
  { title, measure, format, address, tone = "plain", note, least = 2 },
) {
  const most = Math.max(0, ...series.map(measure));
  const top = ceiling(most > 0 && least < 1 ? most : Math.max(most, least));
  const bar = (point, at) => {
    const value = measure(point);
    const height = value ? Math.max((value / top) * HEIGHT, 2) : 0;
    const target = value && address({ since: point.time, until: point.time + step });
    return h(
      target ? "g.opens" : "g",
      { onClick: () => target && go(target) },
      h("title", `${when(point.time, step)}: ${value === null ? "none" : format(value)}`),
      h("rect.slot", { x: at, width: 1, height: HEIGHT }),
      h("rect.bar", { x: at + 0.12, y: HEIGHT - height, width: 0.76, height }),
    );
  };
  const picture = {
    viewBox: `0 0 ${series.length} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} over time, at most ${format(most)}`,
  };
  const times = [series[0], series[Math.floor(series.length / 2)]].map(({ time }) => when(time, step));
  return h(
    `section.card.chart.${tone}`,
    h("h2", title),
    h(
      ".figure",
      link(
        address(),
        h("strong", measure(total) === null ? "–" : format(measure(total))),
        h("span.unseen", title),
      ),
      note && h("small", note),
    ),
    h(
      ".plot",
      h(
        ".scale",
        { "aria-hidden": true },
        [top, top / 2, 0].map((value) => h("small", format(value))),
      ),
      h("svg", picture, series.map(bar)),
      h(
        ".axis",
        [...times, "now"].map((time) => h("small", time)),
      ),
    ),
  );
}
