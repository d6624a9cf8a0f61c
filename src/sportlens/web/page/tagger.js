// What the keys do: tagging, choosing, deciding on proposals, and playing tags in turn.
import { nameKey } from "./common.js";
import { idOf, isProposal } from "./ledger.js";

const BEFORE_S = 1, AFTER_S = 0.8, LONGEST_PLAYED_S = 6, SAME_S = 0.15, SECOND_KEY_MS = 1200;
const asTag = ({ video, start, end, values }, more) => ({ video, start, end: end ?? null, values: { ...values, ...more } });

export class Tagger {
  items = [];  // The tags and the proposals of all videos, in the order of time.
  selected = null;
  spanStart = null;
  tour = null;  // While tags are gone through: the ones still to come, and whether they play on alone.
  watched = new Set();
  #stopAt = null; #later = 0; #playedFrom = null;

  constructor(ledger, player, videos, show) {
    Object.assign(this, { ledger, player, videos, show, places: new Map(videos.map(({ name }, index) => [name, index])) });
  }

  get video() { return this.videos[this.player.number ?? 0].name; }
  get watchedProposals() { return this.ledger.proposals.filter((item) => this.watched.has(idOf(item))); }

  // The ledger has changed.
  sort() {
    const { places, ledger } = this;
    this.items = [...ledger.tags, ...ledger.proposals].sort((a, b) => places.get(a.video) - places.get(b.video) || a.start - b.start);
    this.selected &&= this.#current(this.selected);
  }

  #current(old) {
    const there = this.items.filter((item) => item.start === old.start && item.video === old.video);
    return there.find((item) => idOf(item) === idOf(old)) ?? there[0] ?? null;
  }

  // A class makes a new tag, unless the selected one is at hand. Other values go to the selected one.
  give({ field, name }) {
    const { selected, player, ledger } = this;
    const isAtHand = selected && (this.tour || this.#stopAt !== null || (player.video.paused && this.#isAt(selected)));
    if (field === "label" && (!isAtHand || this.spanStart)) return this.#add(name);
    if (!selected) return false;
    const after = asTag(selected, { [field]: name });
    this.selected = after;
    ledger.change({ edits: [[isProposal(selected) ? null : selected, after]] });
    // A second key may still follow, for another value of the same tag.
    if (this.tour) this.#nextAfter(SECOND_KEY_MS);
  }

  #isAt(item) {
    return item.video === this.video && this.player.now > item.start - SAME_S && this.player.now < (item.end ?? item.start + SAME_S);
  }

  #add(label) {
    const { ledger, video } = this, time = this.player.frameTime, first = this.spanStart;
    if (ledger.kind !== "moments" && (first?.video !== video || first.time === time)) {
      this.spanStart = { video, time, label };
      return this.show();
    }
    const span = first ? { start: Math.min(first.time, time), end: Math.max(first.time, time) } : { start: time };
    const tag = asTag({ video, ...span, values: { label } });
    const same = ledger.tags.find((each) => each.video === video && each.start === tag.start && !each.values.player);
    [this.selected, this.spanStart] = [tag, null];
    this.notePlayed();
    ledger.change({ edits: [[same ?? null, tag]] });
  }

  nextPlayer() {
    const players = this.ledger.fields.get("player"), own = nameKey(this.selected?.values.player ?? "");
    const names = players.length > 1 ? players.map(({ name }) => name) : ["near", "far"];
    return this.give({ field: "player", name: names[(names.map(nameKey).indexOf(own) + 1) % names.length] });
  }

  // Move the selected tag's moment or start, or its end, to the frame that is showing.
  moveHere(edge) {
    const { selected } = this, after = selected && { ...asTag(selected), [selected.end ? edge : "start"]: this.player.frameTime };
    if (!selected || selected.video !== this.video || (after.end !== null && after.end <= after.start)) return false;
    this.selected = after;
    this.ledger.change(isProposal(selected) ? { reject: [selected], edits: [[null, after]] } : { edits: [[selected, after]] });
  }

  accept() {
    if (!this.selected && !this.tour) return this.check(false);
    if (this.selected && isProposal(this.selected)) this.ledger.change({ edits: [[null, asTag(this.selected)]] });
    if (this.tour) this.#next();
  }

  acceptWatched() {
    const watched = this.watchedProposals;
    if (watched.length) this.ledger.change({ edits: watched.map((item) => [null, asTag(item)]) });
  }

  // A deleted tag counts as rejected too, or the proposal that it hid would come back.
  remove() {
    const { selected } = this;
    if (!selected) return false;
    this.selected = null;
    this.ledger.change({ reject: [selected], edits: isProposal(selected) ? [] : [[selected, null]] });
    if (this.tour) this.#next();
  }

  reverse(isRedo) {
    clearTimeout(this.#later);
    const change = isRedo ? this.ledger.redo() : this.ledger.undo();
    const touched = change?.edits?.[0]?.findLast(Boolean) ?? change?.unreject?.[0] ?? change?.reject?.[0];
    if (!touched || !this.places.has(touched.video)) return;
    if (this.tour && this.selected) this.tour.waiting.unshift(this.selected);
    [this.#stopAt, this.selected] = [null, this.#current(touched) ?? touched];
    this.player.video.pause();
    this.player.open(this.places.get(touched.video), touched.start).then(this.show);
  }

  // Go through the proposals, the least sure first.
  check(playsOn) {
    const { proposals } = this.ledger, unseen = proposals.filter((item) => !this.watched.has(idOf(item)));
    if (!proposals.length) return false;
    this.goThrough((playsOn && unseen.length ? unseen : proposals).toSorted((a, b) => a.score - b.score), playsOn);
  }

  goThrough(items, playsOn = true) {
    this.tour = { waiting: [...items], playsOn };
    this.#next();
  }

  neighbour(step) {
    if (this.tour && step > 0) return this.#next();
    const { items, selected } = this, place = this.places.get(this.video), now = this.player.now;
    const isLater = (item) => (this.places.get(item.video) - place || item.start - now) > 0;
    const later = items.findIndex(isLater), isNear = selected && (this.#stopAt !== null || this.#isAt(selected));
    const found = items[isNear ? items.indexOf(selected) + step : (later < 0 ? items.length : later) - (step < 0)];
    if (found) this.choose(found);
  }

  async choose(item, plays = false) {
    clearTimeout(this.#later);
    this.notePlayed();
    [this.selected, this.#stopAt] = [item, null];
    if (!plays) [this.tour] = [null, this.player.video.pause()];
    this.show();
    await this.player.open(this.places.get(item.video), item.start - (plays && !item.end ? BEFORE_S : 0));
    if (!plays || this.selected?.start !== item.start) return;
    this.#stopAt = Math.min(item.end ?? item.start + AFTER_S, item.start + LONGEST_PLAYED_S);
    this.player.play();
  }

  // The user has taken over the playing.
  letGo() {
    clearTimeout(this.#later);
    this.notePlayed();
    [this.tour, this.#stopAt] = [null, null];
  }

  #nextAfter(ms) {
    clearTimeout(this.#later);
    this.#later = setTimeout(() => this.#stopAt === null && this.tour && this.#next(), ms);
    this.tour.isDecided = true;
  }

  #next() {
    let item = null;
    while (!item && this.tour.waiting.length) item = this.#current(this.tour.waiting.shift());
    this.tour.isDecided = false;
    if (item) return this.choose(item, true);
    this.letGo();
    this.player.video.pause();
    this.show();
  }

  // It is called for each frame of the screen.
  tick() {
    const { player, selected } = this, { paused, seeking, ended } = player.video;
    if (this.#stopAt !== null && !seeking && (player.now >= this.#stopAt || ended)) {
      this.#stopAt = null;
      player.video.pause();
      if (selected && isProposal(selected)) this.watched.add(idOf(selected));
      if (this.tour?.playsOn || this.tour?.isDecided) this.#nextAfter(this.tour.isDecided ? SECOND_KEY_MS / 2 : 300);
      if (selected && !this.tour?.playsOn) player.seek(selected.start);
      this.show();
    }
    const played = this.#playedFrom;
    if (played && (paused || seeking || played.video !== this.video || Math.abs(player.now - played.until) > 1)) this.notePlayed();
    else if (!paused && !seeking) this.#playedFrom = { video: this.video, from: played?.from ?? player.now, until: player.now };
  }

  notePlayed() {
    const played = this.#playedFrom;
    this.#playedFrom = null;
    if (played && played.until - played.from > 0.3) this.ledger.note({ played: [[played.video, played.from, played.until]] });
  }
}
