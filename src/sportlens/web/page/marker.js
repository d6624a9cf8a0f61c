// Says which tag or proposal is marked. Edits go to that one alone, and it is near the playhead.
import { isProposal, isSpan } from "./tags.js";

export const NEAR_S = 1.05;
const AFTER_ADDING_S = 5;  // This is within the view of the close strip.
const NEXT_HIT_S = 0.35;  // The next hit may come this soon.

export class Marker {
  isPickedUp = false;  // The user is moving the tag, so it stays marked anywhere in its video.
  #id = null; #how = null; #unmarkedAt = null; #store; #player;

  constructor(store, player) {
    [this.#store, this.#player] = [store, player];
    player.video.addEventListener("seeking", () => {
      this.#unmarkedAt = null;
      if (this.item && !this.isPickedUp && Math.abs(player.since(this.item)) > NEAR_S) this.#id = null;
    });
  }

  get item() { return this.#store.find(this.#id); }
  get isChosen() { return Boolean(this.item) && this.#how === "chosen"; }

  // A class changes a tag that the user chose, or whose very frame shows. Else it adds a new one.
  get takesClass() { return this.isChosen || (Boolean(this.item) && this.#player.isOnFrameOf(this.item)); }

  // `how` is "chosen" by the user, just "added", or only "met", as by pausing on its frame.
  mark(item, how) {
    [this.#id, this.#how, this.isPickedUp] = [item?.id ?? null, how, false];
  }

  unmark() {
    this.mark(null);
    this.#unmarkedAt = this.#player.now;
  }

  // Follow the playhead. `isByHand` says that the user moves it, and no playlist or open span.
  update(isByHand) {
    const player = this.#player, since = this.item ? player.since(this.item) : Infinity;
    const isNear = since >= -NEAR_S && since <= (this.#how === "added" ? AFTER_ADDING_S : NEAR_S);
    if (this.isPickedUp && since !== Infinity) return;
    if (!isNear) this.mark(null);
    // Someone who plays on from their own tag wants to add the next hit, and not to rewrite that one.
    const isPlayingOn = isByHand && !player.video.paused && since > NEXT_HIT_S;
    if (isPlayingOn && this.isChosen && !isProposal(this.item) && !isSpan(this.item)) this.#how = "met";
    if (!isByHand || !player.video.paused || this.takesClass || this.#unmarkedAt === player.now) return;
    const here = this.#store.inVideo(player.name).filter((item) => Math.abs(item.start - player.now) < NEAR_S && player.isOnFrameOf(item));
    if (here.length) this.mark(here.find((item) => !isProposal(item)) ?? here[0], "met");
  }
}
