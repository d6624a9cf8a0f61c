// Plays two strokes side by side, aligned at their contacts. The review page and the report share it.
// One clock seeks both clips, and both are drawn together, so they cannot drift apart.
import { button, groupBy, make } from "./common.js";

const STEPS_A_SECOND = 15, CONTACT_STEP = 12, LAST_STEP = 21, JOINT_COUNT = 13, UNKNOWN = 255;
const FIRST_S = -CONTACT_STEP / STEPS_A_SECOND, LAST_S = (LAST_STEP - CONTACT_STEP) / STEPS_A_SECOND;
const ANGLES = ["Elbow", "Shoulder", "Trunk", "Knee"], PACES = [0.1, 0.25, 0.5, 1];
// The joints are the nose, and then left and right of shoulder, elbow, wrist, hip, knee and ankle.
const BONES = [[1, 2], [7, 8], [1, 7], [2, 8], [7, 9], [9, 11], [8, 10], [10, 12], [1, 3], [3, 5], [2, 4], [4, 6]];
const SIDE_PX = 540, LONGEST_SEEK_MS = 3000, LONGEST_FRAME_WAIT_MS = 250, REST_S = 0.1;

export const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

// Read a pose between two steps of what `matches/clips.py` has packed.
function poseAt(stroke, time) {
  const bytes = stroke.bytes ??= bytesOf(stroke.pose), width = 3 * JOINT_COUNT + ANGLES.length;
  const step = Math.min(Math.max(time * STEPS_A_SECOND + CONTACT_STEP, 0), LAST_STEP), share = step % 1;
  const both = (column) => [Math.floor, Math.ceil].map((rounded) => bytes[rounded(step) * width + column]);
  const between = (column) => both(column)[0] * (1 - share) + both(column)[1] * share;
  return {
    joints: Array.from({ length: JOINT_COUNT }, (_, n) => ({ x: between(3 * n), y: between(3 * n + 1), sight: Math.min(...both(3 * n + 2)) })),
    angles: ANGLES.map((_, n) => both(3 * JOINT_COUNT + n).includes(UNKNOWN) ? null : between(3 * JOINT_COUNT + n)),
  };
}

// The playing arm has its own colour, and guessed bones are faint. With no video, the figure gets a head.
export function drawSkeleton(canvas, stroke, time, isAlone) {
  const pen = canvas.getContext("2d"), { joints } = poseAt(stroke, time), wrist = stroke.arm === "left" ? 5 : 6;
  if (!joints[0].sight) return;
  pen.save();
  pen.scale(canvas.width / 255, canvas.height / 255);
  Object.assign(pen, { lineCap: "round", lineWidth: isAlone ? 6 : 2.4, shadowColor: "#000a", shadowBlur: isAlone ? 0 : 4 });
  const colour = isAlone ? stroke.colour ?? "#7db7ff" : "#fff";
  for (const [from, to] of BONES) {
    pen.strokeStyle = to === wrist || to === wrist - 2 ? "#cdf564" : colour;
    pen.globalAlpha = Math.min(joints[from].sight, joints[to].sight) > 1 ? 1 : 0.35;
    pen.stroke(new Path2D(`M${joints[from].x} ${joints[from].y}L${joints[to].x} ${joints[to].y}`));
  }
  if (isAlone) {
    const [nose, left, right] = joints, trunk = Math.hypot(left.x - joints[7].x, left.y - joints[7].y);
    Object.assign(pen, { fillStyle: colour, globalAlpha: 1 });
    pen.beginPath();
    pen.arc((6 * nose.x + left.x + right.x) / 8, nose.y - 2, Math.max(trunk / 4.5, 6), 0, 7);
    pen.fill();
  }
  pen.restore();
}

function toggle(name, isOn, then) {
  const element = button(() => { element.ariaPressed = element.ariaPressed !== "true"; then(); }, name);
  return Object.assign(element, { ariaPressed: isOn });
}

const happened = (video, name) => new Promise((done) => {
  const stop = new AbortController(), end = () => { stop.abort(); done(); };
  for (const each of [name, "error"]) video.addEventListener(each, end, { signal: stop.signal });
  setTimeout(end, LONGEST_SEEK_MS);
});

function discard(video) {
  if (video) URL.revokeObjectURL(video.src);
  video?.remove();
}

class Pane {
  stroke = null; #video = null; #frame = null; #turn = 0;

  constructor(choices, name, onPick, redraw) {
    const groups = [...groupBy(choices.keys(), (index) => choices[index].group)].sort(([a], [b]) => a.localeCompare(b));
    this.list = make("select", "", ...groups.map(([label, own]) => Object.assign(make("optgroup", "", ...own.map((index) => new Option(choices[index].name, index))), { label })));
    Object.assign(this.list, { ariaLabel: `The ${name} stroke`, onchange: () => onPick(Number(this.list.value)) });
    this.canvas = Object.assign(make("canvas", ""), { width: SIDE_PX, height: SIDE_PX });
    [this.choices, this.title, this.note, this.mirror] = [choices, make("b", ""), make("small", ""), toggle("Mirror", false, redraw)];
    this.angles = ANGLES.map(() => make("td", ""));
    this.element = make("div", "pane", this.title, this.list, make("div", "stage", this.canvas, this.note, this.mirror));
  }

  async open(index, load) {
    const turn = ++this.#turn;
    this.list.value = index;
    this.title.textContent = this.choices[index].group;
    this.note.textContent = "Loading…";
    let stroke = {}, video = null, trouble = "";
    try {
      stroke = await load(index);
    } catch (error) {
      trouble = error.message;
    }
    if (stroke.mp4) {
      video = Object.assign(make("video", ""), { muted: true, playsInline: true, preload: "auto" });
      video.src = URL.createObjectURL(new Blob([stroke.mp4], { type: "video/mp4" }));
      this.element.append(video);
      const loaded = happened(video, "loadeddata");
      video.play().catch(() => {});  // Some phones decode nothing until it has been played.
      await loaded;
      video.pause();
    }
    discard(turn === this.#turn ? this.#video : video);
    if (turn !== this.#turn) return;
    [this.stroke, this.#video, this.#frame] = [stroke, video, null];
    this.note.textContent = trouble || (video?.error ? "This browser cannot play the clip" : stroke.pose ? "" : "No athlete was followed");
  }

  close() {
    this.#turn++;
    discard(this.#video);
    this.#video = null;
  }

  get hasVideo() { return Boolean(this.#video) && !this.#video.error; }

  async seek(time) {
    if (!this.hasVideo) return;
    const { rate, contact } = this.stroke, frame = Math.max(contact + Math.round(time * rate), 0);
    if (frame === this.#frame) return;
    this.#frame = frame;
    // A busy browser tells of the seek before it has the new frame, and would draw the old one.
    const video = this.#video, isThere = new Promise((done) => video.requestVideoFrameCallback?.(done) ?? done());
    video.currentTime = (frame + 0.5) / rate;
    await happened(video, "seeked");
    await Promise.race([isThere, new Promise((done) => setTimeout(done, LONGEST_FRAME_WAIT_MS))]);
  }

  draw(time, withSkeleton) {
    const { stroke, canvas } = this, pen = canvas.getContext("2d"), isMirrored = this.mirror.ariaPressed === "true";
    if (this.hasVideo && this.#frame === null) return;  // It has been opened since the last seek.
    const ownTime = this.hasVideo ? (this.#frame - stroke.contact) / stroke.rate : time;
    pen.setTransform(isMirrored ? -1 : 1, 0, 0, 1, isMirrored ? SIDE_PX : 0, 0);
    pen.clearRect(0, 0, SIDE_PX, SIDE_PX);
    if (this.hasVideo) pen.drawImage(this.#video, 0, 0, SIDE_PX, SIDE_PX);
    if (stroke?.pose && (withSkeleton || !this.hasVideo)) drawSkeleton(canvas, stroke, ownTime, !this.hasVideo);
    const degrees = stroke?.pose ? poseAt(stroke, ownTime).angles : [];
    this.angles.forEach((cell, n) => { cell.textContent = degrees[n] == null ? "–" : `${Math.round(degrees[n])}°`; });
  }
}

// Each choice is {group, name}. `load` gives for its index {mp4, rate, contact, pose, arm}, or a part of that.
export class SideBySide {
  onPick = () => {};
  #time = 0; #run = null; #isDrawing = false; #isStale = false; #load; #zero; #panes; #parts;

  constructor(root, choices, load, zero = "Contact") {
    const redraw = () => this.#draw(), named = (element, ariaLabel) => Object.assign(element, { ariaLabel });
    [this.#load, this.#zero] = [load, zero];
    this.#panes = ["left", "right"].map((name, side) => new Pane(choices, name, (index) => { this.onPick(side, index); this.#open(side, index); }, redraw));
    const parts = this.#parts = {
      play: Object.assign(button(() => this.#run ? this.pause() : this.play(), "Play"), { className: "play" }),
      slider: named(Object.assign(make("input", ""), { type: "range", oninput: () => this.#stopAt(parts.slider.value) }), "Time"),
      time: Object.assign(button(() => this.#stopAt(0)), { className: "time", title: `Go to the ${zero.toLowerCase()}` }),
      pace: named(make("select", "", ...PACES.map((pace) => new Option(`${pace}×`, pace, false, pace === 0.25))), "Pace"),
      skeletons: toggle("Skeletons", true, redraw),
    };
    const [back, on] = [-1, 1].map((frames) => button(() => this.#step(frames), frames < 0 ? "‹" : "›"));
    const rows = [ANGLES.map((name) => make("th", "", name)), ...this.#panes.map((pane) => pane.angles)];
    root.classList.add("side-by-side");
    root.replaceChildren(
      ...this.#panes.map((pane) => pane.element),
      make("div", "scrub", parts.slider, parts.time),
      make("div", "controls", named(back, "One frame back"), parts.play, named(on, "One frame on"), parts.pace, parts.skeletons),
      make("table", "", ...ANGLES.map((_, n) => make("tr", "", rows[1][n], rows[0][n], rows[2][n]))),
    );
    root.onkeydown = (event) => {
      const frames = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (frames && event.target.matches("button")) this.#step(frames);
    };
  }

  async show(left, right) {
    this.#stopAt(0);
    await Promise.all([left, right].map((index, side) => this.#open(side, index)));
  }

  play() {
    const run = this.#run = {};
    let before = performance.now(), time = this.#time ? this.#time : FIRST_S;
    const tick = (now) => {
      if (run !== this.#run) return;
      time += Math.min(Math.max(now - before, 0), 100) / 1000 * this.#parts.pace.value;
      [before, time] = [now, time > LAST_S + REST_S ? FIRST_S : time];
      this.#goTo(Math.round(time * this.#rate));
      requestAnimationFrame(tick);
    };
    this.#parts.play.textContent = "Pause";
    requestAnimationFrame(tick);
  }

  pause() {
    this.#run = null;
    this.#parts.play.textContent = "Play";
  }

  close() {
    this.pause();
    for (const pane of this.#panes) pane.close();
  }

  // A step is one frame of the faster clip.
  get #rate() { return Math.max(...this.#panes.map((pane) => pane.hasVideo ? pane.stroke.rate : 0)) || 30; }

  async #open(side, index) {
    await this.#panes[side].open(index, this.#load);
    this.#goTo(Math.round(this.#time * this.#rate));
  }

  #step(frames) { this.#stopAt(Math.round(this.#time * this.#rate) + frames); }

  #stopAt(frame) {
    this.pause();
    this.#goTo(Number(frame));
  }

  #goTo(frame) {
    const [min, max] = [FIRST_S, LAST_S].map((time) => Math.round(time * this.#rate)), value = Math.min(Math.max(frame, min), max);
    Object.assign(this.#parts.slider, { min, max, value });
    this.#time = value / this.#rate;
    this.#draw();
  }

  async #draw() {
    this.#isStale = true;
    if (this.#isDrawing) return;
    for (this.#isDrawing = true; this.#isStale;) {
      const time = this.#time;
      this.#isStale = false;
      await Promise.all(this.#panes.map((pane) => pane.seek(time)));
      for (const pane of this.#panes) pane.draw(time, this.#parts.skeletons.ariaPressed === "true");
      this.#parts.time.textContent = time ? `${time < 0 ? "−" : "+"}${Math.abs(time).toFixed(2)} s` : this.#zero;
    }
    this.#isDrawing = false;
  }
}
