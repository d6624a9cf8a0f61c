// Holds the table's tags for the page. A change shows at once, and waits until the server has it.
import { get, groupBy, pause, request, send } from "./common.js";
import { inverse, withChange } from "./preview.js";
import { randomId } from "./tags.js";
import { withKeys } from "./value-keys.js";

const UNDO_STEPS = 300, MOST_EDITS_REMEMBERED = 100, ANSWER_MS = 60_000;
// These say that the server cannot take the change now. Any other status refuses it for good.
const TRY_AGAIN = [undefined, 403, 502, 503, 504];

function bodyOf({ id, undo, change: { closed, ...rest } }) {
  return undo ? { id, undo } : { id, ...rest, decided: closed?.map((proposal) => proposal.id) };
}

export class TagStore {
  state = null;  // It is what the server has saved, with the waiting changes on top.
  items = [];  // These are the tags and the proposals of all videos, in the order of time.
  fields = new Map();  // Each field has its values, with their keys.
  status = {};
  trouble = "";  // It says why the server cannot be asked, or cannot save.
  refusal = "";  // It says why a change was refused, until a later one is saved.
  isReloading = false;
  #saved = null; #waiting; #undoable; #redoable; #isSending = false; #answers = 0; #clearsRefusal = new Set();
  #byId = new Map(); #byVideo = new Map(); #twins = new Map(); #about; #places; #memory; #onChange;

  constructor(about, memory, onChange) {
    [this.#about, this.#memory, this.#onChange] = [about, memory, onChange];
    this.#places = new Map(about.videos.map(({ name }, index) => [name, index]));
    [this.#waiting, this.#undoable, this.#redoable] = ["waiting", "undoable", "redoable"].map((name) => memory.get(name, []));
  }

  get isSaved() { return !this.#waiting.length; }
  get canUndo() { return this.#undoable.length > 0; }
  get canRedo() { return this.#redoable.length > 0; }

  inVideo(name) { return this.#byVideo.get(name) ?? []; }

  // A proposal's id also finds the tag that it became, and the other way round after an undo.
  find(id) { return this.#byId.get(id) ?? this.#byId.get(this.#twins.get(id)) ?? null; }

  // In a change that accepts proposals, `closed` and `edits` are in the same order.
  change(change) {
    change.closed?.forEach(({ id }, index) => {
      const tag = change.edits?.[index][1];
      if (tag) this.#twins.set(id, tag.id).set(tag.id, id);
    });
    this.#redoable = [];
    this.#enqueue({ id: randomId(), change }, this.#undoable);
  }

  changeWithoutUndo(change) { this.#enqueue({ id: randomId(), change }); }

  // Each gives the change that it makes.
  undo() { return this.#reverse(this.#undoable, this.#redoable); }
  redo() { return this.#reverse(this.#redoable, this.#undoable); }

  // The waiting changes need a readable table, so this does not queue behind them.
  async putBack() {
    await send("POST", "changes", { id: randomId(), put_back: true });
    await this.poll();
  }

  async whenSaved() {
    while (!this.isSaved) {
      if (this.trouble) throw new Error(`Your changes must be saved first. ${this.trouble}`);
      await pause(30);
    }
  }

  async learn() {
    await this.whenSaved();
    this.status = (await send("POST", "learn")).status;
    this.#answers++;
  }

  async poll() {
    const answers = this.#answers;
    try {
      const found = await get("state", this.#saved && !this.#saved.problem ? { version: this.#saved.version } : {});
      if (found.tags || this.trouble) await this.#reloadIfAnotherReview();
      if (this.isSaved) this.trouble = "";
      // An answer to a change that came meanwhile may be newer than this one.
      if (answers === this.#answers && !this.#isSending) this.#take(found);
      this.#send();
    } catch (error) {
      this.trouble = error.message || "The token is missing.";
    }
    this.#onChange();
  }

  // The server may have been started again with another table, or with other videos.
  async #reloadIfAnotherReview() {
    if (JSON.stringify(await get("review")) === JSON.stringify(this.#about)) return;
    this.isReloading = true;
    location.reload();
    throw new Error("The review has changed, so the page is loaded again.");
  }

  #reverse(from, to) {
    const { id, change } = from.pop(), entry = { id: randomId(), undo: id, change: inverse(change) };
    this.#enqueue(entry, to);
    return entry.change;
  }

  #enqueue(entry, stack = []) {
    this.#waiting.push(entry);
    // The server undoes by the id alone. The change is only kept to show its undoing at once.
    stack.push({ id: entry.id, change: entry.change.edits?.length > MOST_EDITS_REMEMBERED ? {} : entry.change });
    if (stack.length > UNDO_STEPS) stack.shift();
    this.#clearsRefusal.add(entry.id);
    this.#rebuild();
    if (!this.trouble) this.#send();
  }

  async #send() {
    if (this.#isSending || this.isSaved) return;
    this.#isSending = true;
    while (!this.isSaved && await this.#sendFirst()) this.#onChange();
    this.#isSending = false;
    this.#onChange();
  }

  // Tell whether the first waiting change has been dealt with.
  async #sendFirst() {
    const [entry] = this.#waiting;
    let found = this.#saved;
    try {
      found = await (await request("changes", { method: "POST", body: bodyOf(entry), signal: AbortSignal.timeout(ANSWER_MS) })).json();
      if (this.#clearsRefusal.delete(entry.id)) this.refusal = "";
    } catch (error) {
      if (TRY_AGAIN.includes(error.status)) {
        this.trouble = error.message || "The token is missing.";
        return false;
      }
      this.refusal = `${entry.undo ? "That cannot be taken back" : "Not done"}: ${error.message}`;
      // Changes that were made before this message showed must not wipe it away.
      this.#clearsRefusal.clear();
      [this.#undoable, this.#redoable] = [this.#undoable, this.#redoable].map((stack) => stack.filter(({ id }) => id !== entry.id));
    }
    this.trouble = "";
    this.#answers++;
    this.#waiting.shift();
    this.#take(found);
    return true;
  }

  #take(found) {
    this.status = found.status;
    if (!found.tags) return;
    this.#saved = found;
    this.#rebuild();
  }

  #rebuild() {
    this.#memory.set("waiting", this.#waiting);
    this.#memory.set("undoable", this.#undoable);
    this.#memory.set("redoable", this.#redoable);
    const state = this.state = this.#waiting.reduce((sum, { change }) => withChange(sum, change), this.#saved), places = this.#places;
    this.items = [...state.tags, ...state.proposals].filter((item) => places.has(item.video))
      .sort((a, b) => places.get(a.video) - places.get(b.video) || a.start - b.start);
    this.#byId = new Map(this.items.map((item) => [item.id, item]));
    this.#byVideo = groupBy(this.items, (item) => item.video);
    this.fields = withKeys(state);
  }
}
