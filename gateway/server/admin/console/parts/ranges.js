// The spans of time that Overview and Usage show, by the step in which the gateway counts them.
export const RANGES = new Map([
  ["minute", "The last hour"],
  ["hour", "The last 24 hours"],
  ["day", "The last 30 days"],
]);
