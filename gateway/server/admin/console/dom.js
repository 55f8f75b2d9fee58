// Elements are built here and nowhere else. Strings become text nodes, so nothing shown can be markup.

export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const properties = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name === "list" || name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((one) => one || one === 0));
  return element;
}

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const empty = (title, text) => h(".empty", h("strong", title), h("p", text));
export const problem = (error) => h("p.problem", { role: "alert" }, error.message ?? error);
export const heading = (title, text, ...more) =>
  h("header.heading", h("", h("h1", title), h("p", text)), more);
export const options = (pairs) => pairs.map(([value, label]) => h("option", { value }, label ?? value));

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("", h("dt", name), h("dd", value))),
  );
}

// Invisible characters are spelled out, so that an approver sees all that would run.
export function code(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const spell = (char) => `\\u{${char.codePointAt(0).toString(16)}}`;
  return h("pre", { tabIndex: 0 }, text.replace(/(?![\t\n\r])[\p{Cf}\p{Cc}]/gu, spell));
}

export function duration(seconds) {
  if (seconds == null) return "";
  return seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(1)} s`;
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

// An event handler that shows what goes wrong in `place`.
export function reporting(place, action) {
  return async (event) => {
    event?.preventDefault();
    try {
      await action(event);
    } catch (error) {
      fill(place, problem(error));
    }
  };
}
