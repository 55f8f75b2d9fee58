// Numbers and times as people read them.

export const count = (value) => value.toLocaleString([], { notation: value < 1e5 ? "standard" : "compact" });
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const dollars = (value) =>
  `$${value.toLocaleString([], value < 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`;

export function duration(seconds) {
  if (seconds == null) return "";
  return seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(1)} s`;
}

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export const size = (bytes) =>
  bytes < 1e6 ? `${count(Math.ceil(bytes / 1e3))} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

// A time in an address is in Unix seconds, or is a date, which is in UTC as it is for the gateway.
export const secondsIn = (text) =>
  /^[\d.]+$/.test(text) ? Number(text) : Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) / 1000;

// The value of an input for a local date and time, and back.
export function asLocal(seconds) {
  const date = new Date(seconds * 1000);
  if (!seconds || Number.isNaN(date.getTime())) return "";
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
export const fromLocal = (text) => (text ? new Date(text).getTime() / 1000 : "");

export const tokens = (usage) =>
  usage?.total_tokens ? counted(usage.total_tokens, "token") : "usage not reported";
export const words = (name) => name.replaceAll("_", " ");

// What a person types as a list, with commas between.
export const listed = (text) =>
  text
    .split(",")
    .map((one) => one.trim())
    .filter(Boolean);

// Invisible characters are spelled out, so that an approver sees all that would run.
export function visible(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const spell = (char) => `\\u{${char.codePointAt(0).toString(16)}}`;
  return text.replace(/(?![\t\n\r])[\p{Cf}\p{Cc}]/gu, spell);
}
