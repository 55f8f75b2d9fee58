// The one way to act: once for each press, visibly busy, and with the outcome beside the button.

import { refreshAll } from "./loading.js";
import { h, useEffect, useRef, useState } from "./view.js";
import { Problem } from "../parts/basics.js";

// `inputs` is whatever the outcome is about. Once that changes, the outcome is no longer shown.
export function useActions(inputs) {
  const [state, setState] = useState({});
  const isBusy = useRef(false);
  const about = JSON.stringify(inputs);

  // `action` gives what to show, or throws.
  async function run(name, action) {
    if (isBusy.current) return;
    isBusy.current = true;
    setState({ busy: name });
    try {
      const result = await action();
      await refreshAll();
      setState({ about, result });
    } catch (error) {
      setState({ about, error });
      refreshAll();
    }
    isBusy.current = false;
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

export function Outcome({ of: { result, error } }) {
  const place = useRef();
  useEffect(() => {
    if (result || error) place.current.scrollIntoView({ block: "nearest" });
  }, [result, error]);
  const shown = error
    ? h(Problem, error.message)
    : typeof result === "string"
      ? h("p.notice.good", result)
      : result;
  return h(".outcome", { role: "status", ref: place }, shown);
}
