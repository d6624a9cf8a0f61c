// The player of the review page, which knows its videos by name and their times by frame.
import { Player } from "./player.js";
import { endOf } from "./tags.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];

export class ReviewPlayer extends Player {
  speeds = SPEEDS;

  constructor(video, videos) {
    super(video);
    this.videos = videos;
  }

  get name() { return this.videos[this.number ?? 0].name; }
  get length() { return this.videos[this.number ?? 0].duration_s; }
  get speed() { return this.video.defaultPlaybackRate; }
  set speed(value) { if (value) this.video.defaultPlaybackRate = this.video.playbackRate = value; }

  changeSpeed(steps) { this.speed = SPEEDS[SPEEDS.indexOf(this.speed) + steps]; }
  numberOf(name) { return this.videos.findIndex((video) => video.name === name); }

  // A video that cannot be opened leaves its reason in `failure`, for the page to show.
  goTo(name, time) { return this.open(this.numberOf(name), time).catch(() => {}); }

  // Give the seconds from a tag to the playhead, which are negative before it. A tag past the
  // video's end counts as at the end, so that it can still be reached.
  since(item) {
    if (item.video !== this.name) return Infinity;
    return this.now - Math.min(Math.max(this.now, item.start), endOf(item), this.length);
  }

  isOnFrameOf(item) {
    return Boolean(this.about) && item.video === this.name && this.frameAt(this.landing(item.start)) === this.frameAt(this.now);
  }
}
