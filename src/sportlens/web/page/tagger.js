// What the keys and buttons do to tags: adding, changing, moving, deciding, and going to them.
import { hasValue, isProposal, isSpan, newTag, withValues } from "./tags.js";

export class Tagger {
  openSpan = null;  // It has the video, time and class of a span whose first press has been made.
  #store; #player; #marker; #playlist;

  constructor(store, player, marker, playlist) {
    [this.#store, this.#player, this.#marker, this.#playlist] = [store, player, marker, playlist];
  }

  // Tell what a class's key does now: "change", "add", "start" a span, or "end" one.
  get classAction() {
    if (this.openSpan) return "end";
    if (this.#marker.takesClass) return "change";
    return this.#store.state.kind === "moments" ? "add" : "start";
  }

  // Bring the playlist and the mark up to date with the playhead.
  update() {
    this.#playlist.tick();
    if (this.openSpan && (this.openSpan.video !== this.#player.name || this.#store.state.kind === "moments" || this.#marker.isChosen)) this.openSpan = null;
    this.#marker.update(!this.#playlist.isRunning && !this.#playlist.isBetweenHits && !this.openSpan);
  }

  giveClass(label) {
    const action = this.classAction;
    if (action === "change") return this.giveValue("label", label);
    const video = this.#player.name, time = this.#player.frameTime, first = this.openSpan?.time;
    if (action === "start" || first === time) {
      this.openSpan = { video, time, label };
      return this.#marker.mark(null);
    }
    const times = action === "end" ? { start: Math.min(first, time), end: Math.max(first, time) } : { start: time };
    const tag = newTag({ video, ...times, values: { label } });
    this.openSpan = null;
    this.#store.change({ edits: [[null, tag]] });
    this.#marker.mark(tag, "added");
  }

  // An empty name takes the value off.
  giveValue(field, name) {
    const { item } = this.#marker;
    this.#playlist.holdForCorrection();
    if (!isProposal(item) && hasValue(item, field, name)) return;
    // The players on offer are taken together, so that their buttons and keys stay as they are.
    const offered = name ? this.#store.fields.get(field).filter((value) => value.isOffered) : [];
    this.#replace(item, withValues(item, { [field]: name }), offered.length ? { add_values: offered.map((value) => [field, value.name]) } : {});
  }

  nextPlayer() {
    const players = this.#store.fields.get("player"), own = players.findIndex(({ name }) => hasValue(this.#marker.item, "player", name));
    this.giveValue("player", players[(own + 1) % players.length].name);
  }

  // Move the marked tag's "start", which is a moment's only time, or its "end" to the playhead.
  moveHere(edge) {
    const { item } = this.#marker, time = this.#player.frameTime;
    this.#playlist.holdForCorrection();
    this.#marker.isPickedUp = false;
    if (time !== item[edge]) this.#replace(item, { ...item, [edge]: time });
  }

  canMoveHere(edge) {
    const { item } = this.#marker, time = this.#player.frameTime;
    return edge === "end" ? isSpan(item) && time > item.start : !isSpan(item) || time < item.end;
  }

  #replace(item, after, more = {}) {
    this.#store.change(isProposal(item) ? { closed: [item], edits: [[null, newTag(after)]], ...more } : { edits: [[item, after]], ...more });
  }

  accept() {
    const { item } = this.#marker;
    if (isProposal(item)) this.#replace(item, item);
    if (this.#playlist.isChecking) this.#playlist.next();
  }

  acceptWatched() {
    const closed = this.#playlist.watchedProposals;
    this.#store.change({ closed, edits: closed.map((item) => [null, newTag(item)]) });
  }

  remove() {
    const { item } = this.#marker, { isChecking } = this.#playlist;
    this.#playlist.holdForCorrection();
    this.#store.change(isProposal(item) ? { closed: [item] } : { edits: [[item, null]] });
    if (isChecking) this.#playlist.next();
  }

  undo() {
    if (this.openSpan) this.openSpan = null;
    else this.#goToChanged(this.#store.undo());
  }

  redo() { this.#goToChanged(this.#store.redo()); }

  // Show the tag that an undo or a redo has changed, or the place from which it has gone.
  #goToChanged({ edits = [], closed = [], reopened = [] }) {
    const [touched] = [...edits.map(([before, after]) => after ?? before), ...reopened, ...closed];
    if (!touched || edits.length > 1 || this.#player.numberOf(touched.video) < 0) return;
    const item = this.#store.find(touched.id) ?? this.#store.find(reopened[0]?.id);
    if (item && this.#playlist.returnTo(item)) return;
    this.#goTo(item ?? touched);
    this.#marker.mark(item, "met");
  }

  choose(item) {
    this.#goTo(item);
    this.#marker.mark(item, "chosen");
  }

  #goTo(item) {
    this.#playlist.interrupt();
    this.#player.goTo(item.video, item.start);
  }

  // Go to the tag or proposal before (-1) or after (1), which may be in another video.
  goToNeighbour(step) {
    if (this.#playlist.isOn) return step > 0 ? this.#playlist.next() : this.#playlist.previous();
    const { items } = this.#store, player = this.#player, own = this.#store.inVideo(player.name);
    let found = items[items.indexOf(this.#marker.item) + step];
    if (!this.#marker.takesClass) {
      const others = (side) => (item) => Math.sign(player.numberOf(item.video) - player.number) === side;
      found = step > 0 ? own.find((item) => item.start > player.now) ?? items.find(others(1))
        : own.findLast((item) => item.start <= player.now) ?? items.findLast(others(-1));
    }
    if (found) this.choose(found);
  }

  openVideo(number) {
    if (!this.#player.videos[number]) return;
    this.#goTo({ video: this.#player.videos[number].name, start: 0 });
  }

  unmark() {
    if (this.#playlist.isOn) this.#playlist.interrupt();
    this.openSpan = null;
    this.#marker.unmark();
  }
}
