// Gives each value its key: the digits to classes, and to the others their first free letter.
import { nameKey } from "./common.js";
import { isSameValue } from "./preview.js";

const DIGITS = "1234567890", LETTERS = "qwertyuiopasdfghjklzxcvbnm";
const ENDS = [["player", "near"], ["player", "far"]];

// A table that names no other players is offered "near" and "far", which it need not have yet.
function offered({ kind, values }) {
  const players = values.filter(([field]) => field === "player"), isIn = (pairs) => (pair) => pairs.some((other) => isSameValue(pair, other));
  return kind !== "sports" && players.every(isIn(ENDS)) ? ENDS.filter((pair) => !isIn(players)(pair)) : [];
}

// Keys are handed out in the order in which the values were made, so a new value takes none away.
export function withKeys(state) {
  const fields = new Map(state.fields.map((field) => [field, []])), used = new Set(), seen = new Set();
  [...state.values, ...offered(state)].forEach(([field, name], index) => {
    if (!fields.has(field) || seen.size === seen.add(`${field}\n${nameKey(name)}`).size) return;
    const letters = [...nameKey(name)].filter((letter) => LETTERS.includes(letter));
    const key = [...field === "label" ? DIGITS : "", ...letters, ...LETTERS].find((each) => !used.has(each));
    used.add(key);
    fields.get(field).push({ field, name, key, isOffered: index >= state.values.length });
  });
  return fields;
}
