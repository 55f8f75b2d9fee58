// The one way to load: what is shown is kept fresh, and says so when it can't be.

import { api } from "./api.js";
import { h, useEffect, useState } from "./view.js";
import { Problem } from "../parts/basics.js";

export const OFTEN = 2000;
export const SELDOM = 10_000;
export const ONCE = null;

const MAX_REMEMBERED = 50;
const remembered = new Map(); // so that Back shows a screen at once
const loaders = new Set();

export const refreshAll = () => Promise.all([...loaders].map((load) => load()));
addEventListener("visibilitychange", refreshAll);

// Gives {data, error}. After an error, `data` is the last that was loaded. With no path, nothing is.
// With a `question`, that is posted to the path.
export function useLoaded(address, every = OFTEN, question = undefined) {
  const [state, setState] = useState({});
  const path = address && (question ? `${address} ${JSON.stringify(question)}` : address);
  useEffect(() => {
    if (!path) return;
    let timer;
    let latest = 0;
    let last = remembered.get(path);
    const load = async () => {
      clearTimeout(timer);
      if (document.hidden && last) return;
      const mine = ++latest;
      const loaded = await api(question ? "POST" : "GET", address, question).then(
        (data) => ({ data }),
        (error) => ({ data: error.status === 404 ? undefined : last, error }),
      );
      if (mine !== latest) return;
      remember(path, (last = loaded.data));
      setState({ path, ...loaded });
      if (every) timer = setTimeout(load, every);
    };
    if (every) loaders.add(load);
    load();
    return () => {
      latest++;
      clearTimeout(timer);
      loaders.delete(load);
    };
  }, [path, every]);
  return state.path === path ? state : { data: remembered.get(path) };
}

function remember(path, data) {
  remembered.delete(path);
  remembered.set(path, data);
  if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value);
}

// Shows what `show` makes of the data, once all of it is here.
export function whenLoaded(loaded, show) {
  const all = [loaded].flat();
  const error = all.find((one) => one.error)?.error;
  const isHere = all.every((one) => one.data);
  return [
    error && h(Problem, error.message + (isHere ? " What is shown may be out of date." : "")),
    isHere ? show(...all.map((one) => one.data)) : !error && h("p.muted", { role: "status" }, "Loading…"),
  ];
}
