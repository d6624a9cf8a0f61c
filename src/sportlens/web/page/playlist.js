// Goes through tags or proposals: one by one as the user says, or playing on until a correction.
import { NEAR_S } from "./marker.js";
import { endOf, isProposal, isSpan } from "./tags.js";

const BEFORE_S = 1, AFTER_S = 0.8, LONGEST_PLAYED_S = 6, RESUMED_WITHIN_S = 5;
// While they play on, a key this soon after a change of hit was meant for the one before.
const LATE_KEY_MS = 600, STILL_MS = 450;

export class Playlist {
  items = []; index = 0; playsOn = false;
  hasEnded = false;  // The last one has been passed, and nothing has been done since.
  #clip = null;  // It is the stretch around the current one, while that plays or is paused midway.
  #isDone = false;  // The current one has been watched or corrected, so Play goes on to the next.
  #watched; #store; #player; #marker; #memory;

  constructor(store, player, marker, memory) {
    [this.#store, this.#player, this.#marker, this.#memory] = [store, player, marker, memory];
    this.#watched = new Set(memory.get("watched", []));
    player.video.addEventListener("seeking", () => {
      // The user has gone to another place, unless this is the clip's own seek.
      if (this.#clip && Math.abs(player.now - this.#clip.soughtTime) > 0.01) this.interrupt();
    });
  }

  get isOn() { return this.items.length > 0; }
  get isRunning() { return Boolean(this.#clip) && !this.#clip.isPaused; }
  get current() { return this.#at(this.index); }
  get isOnCurrent() { return Boolean(this.current) && this.#marker.item === this.current; }
  get isChecking() { return this.isOnCurrent && !this.playsOn; }
  // The next hit is on its way, and has not shown yet.
  get isBetweenHits() { return this.playsOn && Boolean(this.#clip) && !this.#clip.hasShown; }
  get watchedProposals() { return this.#store.state.proposals.filter((item) => this.#watched.has(item.id)); }

  #at(index) { return this.#store.find(this.items[index]?.id); }

  start(items, playsOn) {
    Object.assign(this, { items, playsOn, index: -1 });
    this.next();
  }

  // The least sure come first. Playing them all leaves out those that have been watched already.
  startOnProposals(playsOn) {
    const all = this.#store.items.filter(isProposal), unseen = all.filter((item) => !this.#watched.has(item.id));
    this.start((playsOn && unseen.length ? unseen : all).sort((a, b) => a.score - b.score), playsOn);
  }

  stop() {
    if (this.isOn) this.interrupt();
    this.items = [];
  }

  next() {
    const index = this.items.findIndex((_, each) => each > this.index && this.#at(each));
    if (index < 0) {
      this.stop();
      this.hasEnded = true;
      return;
    }
    [this.index, this.#isDone] = [index, false];
    this.#marker.mark(null);
    this.#play(null, LONGEST_PLAYED_S);
  }

  // From anywhere else, this first returns to the current one.
  previous() {
    const last = this.isOnCurrent || this.isBetweenHits ? this.index - 1 : this.index;
    const index = this.items.findLastIndex((_, each) => each <= last && this.#at(each));
    if (index >= 0) this.#stayOn(index);
  }

  returnToLastShown() {
    const hasEarlier = Boolean(this.#at(this.index - 1));
    this.#stayOn(this.index - hasEarlier);
    this.#isDone = hasEarlier;  // Otherwise none has shown yet, so Play shows this one.
  }

  // Stay on this item if it is in the list, and tell whether it is.
  returnTo(item) {
    const index = this.items.findIndex((_, each) => this.#at(each) === item);
    if (index >= 0) this.#stayOn(index);
    return index >= 0;
  }

  // The marked item is about to be corrected, so playing on must wait for the user.
  holdForCorrection() {
    if (!this.playsOn || !this.isOnCurrent) return;
    if (this.isRunning && !isSpan(this.current)) this.#stayOn(this.index);
    else this.interrupt();
    this.#isDone = true;
  }

  interrupt() {
    this.#clip = null;
    this.#player.video.pause();
  }

  pause() {
    if (this.#clip) this.#clip.isPaused = true;
    this.#player.video.pause();
  }

  playOrPause() {
    const player = this.#player, { current } = this;
    if (this.isRunning || !player.video.paused) return this.pause();
    if (this.#marker.isPickedUp) {
      this.interrupt();
      return player.play();
    }
    if (this.isOn && this.playsOn && (this.#isDone || !current)) return this.next();
    const since = current ? player.since(current) : Infinity, isNear = since >= -RESUMED_WITHIN_S && since <= NEAR_S;
    if (!isNear && !(current && this.playsOn)) return player.play();
    const isMidway = isNear && !player.video.ended && !player.isOnFrameOf(current) && player.now < this.#endFor(current, Infinity);
    this.#play(isMidway ? player.now : null, Infinity);
  }

  #endFor(item, longest) { return isSpan(item) ? Math.min(endOf(item), item.start + longest) : item.start + AFTER_S; }

  #stayOn(index) {
    this.interrupt();
    [this.index, this.#isDone] = [index, true];
    if (!this.current) return;
    this.#player.goTo(this.current.video, this.current.start);
    this.#marker.mark(this.current, "chosen");
  }

  async #play(from, longest) {
    const player = this.#player, item = this.current, hasShown = this.isOnCurrent && from !== null;
    if (!hasShown) this.#marker.mark(null);
    const opened = from === null ? player.goTo(item.video, item.start - (isSpan(item) ? 0 : BEFORE_S)) : null;
    const clip = this.#clip = { soughtTime: player.now, until: this.#endFor(item, longest), hasShown, beganAt: null, endedAt: null };
    await opened;
    if (clip === this.#clip && !clip.isPaused) player.play();
  }

  // It is called for each frame of the screen.
  tick() {
    const clip = this.#clip, player = this.#player, { video } = player, item = this.current, time = performance.now();
    if (!this.isRunning) return;
    if (!item) return this.interrupt();
    const isShowing = !video.seeking && video.readyState > 1, since = player.since(item);
    if (isShowing) clip.beganAt ??= time;
    if (isShowing && !clip.endedAt && (player.now >= clip.until || video.ended)) {
      clip.endedAt = time;
      video.pause();
      if (!this.playsOn || since > NEAR_S) player.seek(item.start);
      clip.soughtTime = player.now;
    }
    const hasCome = this.playsOn ? clip.beganAt && time - clip.beganAt >= LATE_KEY_MS && (since >= 0 || clip.endedAt) : since >= -NEAR_S;
    if (!clip.hasShown && hasCome) {
      clip.hasShown = true;
      clip.endedAt &&= time;
      this.#marker.mark(item, "chosen");
    }
    if (!clip.endedAt || !clip.hasShown) return;
    if (!this.#isDone && isProposal(item)) this.#memory.set("watched", [...this.#watched.add(item.id)]);
    this.#isDone = true;
    if (!this.playsOn) this.#clip = null;
    else if (time - clip.endedAt >= STILL_MS) this.next();
  }
}
