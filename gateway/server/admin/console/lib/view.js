// Elements are described here and nowhere else. A string becomes a text node, so nothing shown can be markup.

import { h as element, isValidElement } from "../vendor/preact.js";
import { useEffect, useState } from "../vendor/hooks.js";

export { render } from "../vendor/preact.js";
export { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

// `kind` is a component, or a tag with classes such as "p.muted". The properties may be left out.
export function h(kind, ...content) {
  const hasProperties = content[0]?.constructor === Object && !isValidElement(content[0]);
  const properties = hasProperties ? content.shift() : {};
  if (typeof kind !== "string") return element(kind, properties, ...content);
  const [tag, ...classes] = kind.split(".");
  return element(tag || "div", { class: classes.join(" ") || undefined, ...properties }, ...content);
}

// A value that outlives the screens. A component that calls `use` is drawn again whenever it is set.
export function shared(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener({});
    },
    use() {
      const [, redraw] = useState();
      const drawn = value;
      useEffect(() => {
        listeners.add(redraw);
        if (drawn !== value) redraw({});
        return () => listeners.delete(redraw);
      }, []);
      return value;
    },
  };
}
