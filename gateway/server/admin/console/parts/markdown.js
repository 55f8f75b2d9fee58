// A model's Markdown. It is parsed into elements: its HTML stays text, and its images are never loaded.

import { h } from "../lib/view.js";
import { Lexer } from "../vendor/marked.js";

const inner = (token) => token.tokens?.map(show) ?? token.text;
const wrapped = (tag) => (token) => h(tag, inner(token));
const row = (cells, tag) => h("tr", cells.map(wrapped(tag)));

// The address is shown too, so that the words can't disguise it.
function link(token) {
  if (!/^(https?:\/\/|mailto:)/i.test(token.href)) return token.raw;
  const anchor = h("a", { href: token.href, target: "_blank", rel: "noopener noreferrer" }, token.href);
  return token.text === token.href ? anchor : [inner(token), " (", anchor, ")"];
}

const KINDS = {
  paragraph: wrapped("p"),
  heading: (token) => h("p", h("strong", inner(token))),
  blockquote: wrapped("blockquote"),
  strong: wrapped("strong"),
  em: wrapped("em"),
  del: wrapped("del"),
  codespan: wrapped("code"),
  code: (token) => h("pre", { tabIndex: 0 }, token.text),
  list: (token) =>
    h(token.ordered ? "ol" : "ul", { start: token.start || undefined }, token.items.map(wrapped("li"))),
  table: (token) =>
    h(
      "table",
      h("thead", row(token.header, "th")),
      h(
        "tbody",
        token.rows.map((cells) => row(cells, "td")),
      ),
    ),
  text: inner,
  escape: inner,
  br: () => h("br"),
  hr: () => h("hr"),
  space: () => null,
  link,
};

const show = (token) => (Object.hasOwn(KINDS, token.type) ? KINDS[token.type](token) : token.raw);

export function markdown(text) {
  try {
    return h(".markdown", Lexer.lex(text, { gfm: true, breaks: true }).map(show));
  } catch {
    return h(".markdown", text); // it nests too deeply
  }
}
