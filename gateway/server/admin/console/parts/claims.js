import { api } from "../lib/api.js";
import { moment } from "../lib/format.js";

// An action that releases the claim of a `once` rule.
export async function release({ tool, per, value }) {
  const claim = `${per} = ${JSON.stringify(value)}`;
  if (!confirm(`Let ${tool} run once more for ${claim}?`)) return null;
  await api("DELETE", "admin/once", { tool, per, value });
  return `The claim on ${claim} was released on ${moment(Date.now() / 1000)}. The next call to run claims it anew.`;
}
