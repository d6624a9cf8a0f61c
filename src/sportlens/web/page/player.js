// Plays a video on sportlens's clock: the file itself where that is the same, or else in pieces.
import { get, notice, pause, request } from "./common.js";

const AHEAD = 4, KEPT_S = 60;
const once = (target, name) => new Promise((done) => target.addEventListener(name, done, { once: true }));

export class Player {
  #turn = 0; #wanted = 0;

  constructor(video) {
    this.video = video;
    this.number = null;
    this.about = null;  // It is what the server says of the video, once that is known.
    this.failure = null;  // It is the error, if the video could not be opened.
    // A browser may lack a codec that most have.
    video.addEventListener("error", () => {
      if (!video.src.startsWith("blob:")) this.#inPieces(this.time);
      else notice("This browser cannot play H.264 video.");
    });
    video.addEventListener("timeupdate", () => { if (video.readyState) this.time = video.currentTime; });
  }

  get now() {
    return this.video.readyState ? this.video.currentTime : this.time ?? 0;
  }

  frameAt(time) {
    return Math.floor((time - this.about.start_s) * this.about.rate + 0.01);
  }

  // The start of the frame that is showing, rounded up to the millisecond so that it lies within it.
  get frameTime() {
    const { rate, start_s } = this.about;
    return Math.ceil(1000 * (start_s + this.frameAt(this.now) / rate) - 1e-6) / 1000;
  }

  async open(number, time) {
    this.#wanted = time;
    if (number === this.number && !this.failure) return this.seek(time);
    const turn = ++this.#turn;
    [this.number, this.time, this.about, this.failure] = [number, Math.max(time, 0), null, null];
    this.video.removeAttribute("src");
    this.video.load();
    const about = await get(`videos/${number}`).catch((error) => {
      if (turn === this.#turn) this.failure = error;
      throw error;
    });
    if (turn !== this.#turn) return;
    this.about = about;
    // A <video> cannot send the token.
    if (!about.is_plain || sessionStorage.token) return this.#inPieces(this.#wanted);
    this.video.src = `api/videos/${number}/file.mp4`;
    this.seek(this.#wanted);
  }

  close() {
    [this.number, this.#turn] = [null, this.#turn + 1];
    this.video.removeAttribute("src");
    this.video.load();
  }

  // Give the time at which a seek comes to rest: within the video, and just inside a frame.
  landing(time) {
    return Math.max(Math.min(time, (this.about?.duration_s ?? Infinity) - 0.005), 0) + 0.0005;
  }

  seek(time) {
    this.#wanted = time;
    this.video.currentTime = this.time = this.landing(time);
  }

  step(frames) {
    this.video.pause();
    if (this.about) this.seek(this.frameTime + (frames + 0.1) / this.about.rate);
  }

  play() {
    this.video.play().catch(() => {});
  }

  #inPieces(time) {
    const source = new (window.MediaSource ?? window.ManagedMediaSource)(), turn = ++this.#turn;
    this.video.disableRemotePlayback = true;
    this.video.src = URL.createObjectURL(source);
    this.seek(time);
    once(source, "sourceopen").then(() => this.#feed(source, turn)).catch((error) => {
      if (turn === this.#turn) notice(error.message);
    });
  }

  async #feed(source, turn) {
    const { duration_s, piece_s, has_sound } = this.about, last = Math.ceil(duration_s / piece_s) - 1;
    URL.revokeObjectURL(this.video.src);
    source.duration = duration_s;
    const buffer = source.addSourceBuffer(`video/mp4; codecs="avc1.42E01F${has_sound ? ",mp4a.40.2" : ""}"`), held = new Set();
    while (turn === this.#turn) {
      const here = Math.min(Math.floor(this.now / piece_s), last);
      const far = [...held].find((n) => Math.abs(n - here) * piece_s > KEPT_S);
      const near = [...Array(AHEAD).keys(), -1].map((n) => here + n).find((n) => n >= 0 && n <= last && !held.has(n));
      if (far !== undefined) {
        held.delete(far);
        buffer.remove(far * piece_s, (far + 1) * piece_s);
      } else if (near !== undefined) {
        const content = await request(`videos/${this.number}/pieces/${near}.mp4`).then((r) => r.arrayBuffer(), (error) => {
          if (error.status) throw error;
          return pause(1000);
        });
        if (!content || turn !== this.#turn) continue;
        held.add(near);
        buffer.timestampOffset = near * piece_s;
        buffer.appendBuffer(content);
      } else {
        if (held.has(last) && source.readyState === "open") source.endOfStream();
        await pause(40);
        continue;
      }
      await once(buffer, "updateend");
    }
  }
}
