// The one way to act: once for each press, visibly busy, and with the outcome beside the button.

import { refreshAll } from "./loading.js";
import { h, shared, useEffect, useRef } from "./view.js";
import { Problem } from "../parts/basics.js";

const lasting = new Map();

// `inputs` is whatever the outcome is about. Once that changes, the outcome is no longer shown.
// With a `name`, an action and its outcome outlast the screen, and are there when the person comes back.
export function useActions(inputs, name) {
  const own = useRef(shared({})).current;
  if (name && !lasting.has(name)) lasting.set(name, shared({}));
  const kept = name ? lasting.get(name) : own;
  const state = kept.use();
  const about = JSON.stringify(inputs);
  const latest = useRef();
  latest.current = about;

  // `action` gives what to show, or throws. A failure is shown even if the inputs have changed meanwhile.
  async function run(label, action) {
    if (kept.get().busy) return;
    kept.set({ busy: label });
    try {
      const result = await action();
      await refreshAll();
      kept.set({ about, result });
    } catch (error) {
      kept.set({ about: latest.current, error });
      refreshAll();
    }
  }

  return {
    ...(state.about === about && state),
    busy: state.busy,
    run,
    // A quick action is over before the second half of a double click.
    button(label, action, look = "") {
      const submits = look === ".primary";
      const onClick = (event) => {
        event.preventDefault();
        const form = submits ? event.target.form : null;
        if (event.detail < 2 && form?.reportValidity() !== false) run(label, action);
      };
      const properties = {
        type: submits ? "submit" : "button",
        onClick,
        onKeyDown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
        "aria-disabled": Boolean(state.busy),
        "aria-busy": state.busy === label,
      };
      return h(`button${look}`, properties, label);
    },
  };
}

// What was pressed may be gone by now, and the keyboard's place with it. The outcome then takes that.
export function Outcome({ of: { result, error } }) {
  const place = useRef();
  useEffect(() => {
    if (!result && !error) return;
    if (document.activeElement === document.body) place.current.focus({ preventScroll: true });
    place.current.scrollIntoView({ block: "nearest" });
  }, [result, error]);
  const shown = error
    ? h(Problem, error.message)
    : typeof result === "string"
      ? h("p.notice.good", result)
      : result;
  return h(".outcome", { role: "status", ref: place, tabIndex: -1 }, shown);
}
