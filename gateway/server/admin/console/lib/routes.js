// Where the person is. All of it is in the address, `#/screen/id?query`, so Back and links keep it.

import { shared } from "./view.js";

function read() {
  const [path, ...query] = location.hash.slice(2).split("?");
  const [screen, id = ""] = path.split("/");
  const decoded = new URLSearchParams(`id=${id}`).get("id"); // which, unlike decodeURIComponent, takes anything
  return { screen, id: decoded, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const route = shared(read());
addEventListener("hashchange", () => route.set(read()));

export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value !== "" && value != null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const href = (screen, id = "", query = {}) =>
  `#/${screen}${id && `/${encodeURIComponent(id)}`}${queryOf(query)}`;

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  route.set(read());
}
