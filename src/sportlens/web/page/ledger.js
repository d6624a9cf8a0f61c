// The review's tags. A change shows at once, and waits in a queue until the server has saved it.
import { get, nameKey, notice, pause, send } from "./common.js";

export const idOf = (tag) => `${tag.video}|${tag.start}|${tag.values.player ?? ""}`;
export const isProposal = (tag) => typeof tag.score === "number";
const placeOf = (tag) => `${tag.video}|${tag.start}`;
const DIGITS = "1234567890", LETTERS = "qwertyuiopasdfghjklzxcvbnm";

function inverse(change) {
  return {
    edits: change.edits?.map(([before, after]) => [after, before]).reverse(),
    reject: change.unreject, unreject: change.reject,
    add_values: change.drop_values, drop_values: change.add_values,
  };
}

export class Ledger {
  #saved = null; #queue = []; #done = []; #undone = []; #isSending = false; #name; #onChange; #trouble = "";

  constructor(name, onChange) {
    [this.#name, this.#onChange] = [`unsaved ${name}`, onChange];
    this.#queue = JSON.parse(sessionStorage[this.#name] ?? "[]");
  }

  get isSaved() { return !this.#queue.length; }
  get canUndo() { return this.#done.length > 0; }

  change(change) {
    this.#done.push(change);
    this.#undone = [];
    this.note(change);
  }

  // This is for a change that is not to be undone.
  note(change) {
    this.#queue.push(change);
    this.#show();
    this.#send();
  }

  undo() { return this.#reverse(this.#done, this.#undone); }
  redo() { return this.#reverse(this.#undone, this.#done); }

  async learn() {
    while (!this.isSaved) await pause(50);
    this.#take(await send("POST", "learn"));
  }

  async poll() {
    if (this.#queue.length && this.#saved) return this.#send();
    try {
      const found = await get("state", this.#saved && !this.#saved.problem ? { version: this.#saved.version } : {});
      if (!this.#isSending) this.#take(found);
    } catch (error) {
      this.#tell(error.message);
    }
  }

  #reverse(from, to) {
    if (!from.length) return null;
    to.push(inverse(from.pop()));
    this.note(to.at(-1));
    return to.at(-1);
  }

  async #send() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#queue.length) {
      try {
        const found = await send("POST", "changes", this.#queue[0]);
        this.#queue.shift();
        this.#take(found);
      } catch (error) {
        if (error.status !== 422) {
          this.#tell(`${error.message || "The token is missing."} Your changes wait in this tab.`);
          break;
        }
        const refused = this.#queue.shift();
        this.#done = this.#done.filter((change) => change !== refused);
        notice(`Not done: ${error.message}.`);
        this.#show();
      }
    }
    this.#isSending = false;
  }

  #tell(trouble) {
    if (trouble !== this.#trouble) notice(trouble);
    this.#trouble = trouble;
  }

  #take(found) {
    this.status = found.status;
    if (!found.tags || found.version < (this.#saved?.version ?? 0)) {
      this.#tell("");
      return this.#onChange(false);
    }
    this.#saved = found;
    this.#tell(found.problem ?? "");
    this.#show();
  }

  // What shows is what was saved, with the waiting changes on top.
  #show() {
    sessionStorage[this.#name] = JSON.stringify(this.#queue);
    let { tags, proposals, values, kind, lost } = this.#saved;
    for (const change of this.#queue) {
      const edits = change.edits ?? [], changed = new Set(edits.flat().filter(Boolean).map(idOf));
      const added = edits.map(([, after]) => after).filter(Boolean);
      const decided = new Set([...added, ...change.reject ?? []].map(placeOf));
      if (edits.length) tags = [...tags.filter((tag) => !changed.has(idOf(tag))), ...added];
      if (decided.size) proposals = proposals.filter((tag) => !decided.has(placeOf(tag)));
      values = [...values, ...change.add_values ?? []].filter((pair) => !change.drop_values?.some((other) => `${other}` === `${pair}`));
      kind = change.kind ?? kind;
    }
    Object.assign(this, { tags, proposals, kind, lost, through: this.#saved.through, fields: withKeys(values) });
    this.#onChange(true);
  }
}

// Classes take the digits, and other values their first free letter, in the order of their making.
function withKeys(values) {
  const fields = new Map([["label", []], ["player", []]]), used = new Set();
  for (const [field, name] of values) {
    if (!fields.has(field)) fields.set(field, []);
    if (fields.get(field).some((value) => nameKey(value.name) === nameKey(name))) continue;
    const letters = [...nameKey(name)].filter((letter) => LETTERS.includes(letter));
    const key = [...field === "label" ? DIGITS : "", ...letters, ...LETTERS].find((each) => !used.has(each));
    used.add(key);
    fields.get(field).push({ field, name, key });
  }
  return fields;
}
