// What a tag is on the page: {id, video, start, end, values}. A proposal also has a score.
import { nameKey } from "./common.js";

export const isProposal = (item) => typeof item.score === "number";
export const endOf = (item) => item.end ?? item.start;
export const isSpan = (item) => endOf(item) > item.start;
// A column may have any name, such as "constructor".
export const valueOf = (item, field) => Object.hasOwn(item.values, field) ? item.values[field] : "";
export const hasValue = (item, field, name) => nameKey(valueOf(item, field)) === nameKey(name);
export const titleOf = (field) => field === "label" ? "Class" : field === "player" ? "Player" : field;
export const inWords = (item, fields) => [...fields.keys()].map((field) => valueOf(item, field)).filter(Boolean).join(" · ") || "no class";

// `crypto.randomUUID` needs HTTPS, which a tablet on the local network does not have.
export const randomId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");

// Give a copy with other values. An empty name takes that value off.
export function withValues(item, changed) {
  return { ...item, values: Object.fromEntries(Object.entries({ ...item.values, ...changed }).filter(([, name]) => name)) };
}

export const newTag = ({ video, start, end, values }) => ({ id: randomId(), video, start, end: end ?? null, values });
