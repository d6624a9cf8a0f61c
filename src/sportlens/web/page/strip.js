// A strip shows a stretch of a video's time. Tags stand in the upper half, and proposals hollow below.
import { clock } from "./common.js";
import { endOf, isProposal, isSpan, valueOf } from "./tags.js";

const DRAG_PIXELS = 5, TAP_PIXELS = 12;

export class Strip {
  #canvas; #isClose; #page;

  // The close strip moves with the playhead, and the other has the whole video.
  constructor(canvas, isClose, page) {
    [this.#canvas, this.#isClose, this.#page] = [canvas, isClose, page];
    canvas.onpointerdown = (down) => this.#follow(down);
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get #view() {
    const { store, player } = this.#page, half = store.state.kind === "sports" ? 60 : 6;
    return this.#isClose ? [player.now - half, player.now + half] : [0, player.length];
  }

  draw() {
    const { store, player, marker, tagger, palette } = this.#page, canvas = this.#canvas, isClose = this.#isClose;
    const width = canvas.clientWidth, height = canvas.clientHeight, pen = canvas.getContext("2d"), [from, to] = this.#view;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const x = (time) => (time - from) / (to - from) * width, top = isClose ? 13 : 1, lane = (height - top - 1) / 2;
    pen.fillStyle = "#2a3846";
    for (const [start, end] of store.state.through[player.name] ?? []) pen.fillRect(x(start), 0, x(end) - x(start), height);
    pen.font = "11px system-ui";
    pen.fillStyle = "#9fadbb";
    const step = (to - from) / 6;
    for (let time = Math.ceil(Math.max(from, 0) / step) * step; isClose && time < Math.min(to, player.length); time += step) pen.fillText(clock(time), x(time) + 3, 11);

    const taken = new Set(), marked = marker.item, least = isClose ? 10 : 2, gap = isClose ? 2 : 0.5;
    const drawItem = (item) => {
      const length = Math.max(x(endOf(item)) - x(item.start) - 1, least), y = top + lane * isProposal(item);
      const left = Math.round(x(item.start) - (isSpan(item) ? 0 : least / 2)), text = valueOf(item, "label");
      // Thousands of moments may share the pixels of the whole video, and each pixel is drawn once.
      if (!isSpan(item) && item !== marked && taken.size === taken.add(2 * left + isProposal(item)).size) return;
      pen.fillStyle = pen.strokeStyle = palette.colourOf(item);
      pen[isProposal(item) && isClose ? "strokeRect" : "fillRect"](left + 0.5, y + gap, length, lane - 2 * gap);
      if (item === marked) {
        Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2 });
        pen.strokeRect(left - 2, y, length + 5, lane);
      }
      if (isClose && Math.max(left, 0) + 5 + pen.measureText(text).width < left + length) {
        pen.fillStyle = isProposal(item) ? "#eaf0f6" : "#12171d";
        pen.fillText(text, Math.max(left, 0) + 5, y + lane / 2 + 4);
      }
    };
    for (const item of store.inVideo(player.name)) if (item !== marked && endOf(item) >= from && item.start <= to) drawItem(item);
    if (tagger.openSpan) {
      const { time, label } = tagger.openSpan;
      drawItem({ start: Math.min(time, player.now), end: Math.max(time, player.now), values: { label } });
    }
    if (marked) drawItem(marked);
    pen.fillStyle = "#fff";
    pen.fillRect(x(player.now) - 1, 0, 2, height);
  }

  // A drag moves through the video. A tap on the close strip chooses the tag that is there.
  #follow(down) {
    const { player, commands } = this.#page, canvas = this.#canvas, isClose = this.#isClose, [from, to] = this.#view;
    const perPixel = (to - from) / canvas.clientWidth, time = from + down.offsetX * perPixel, before = player.now;
    let hasMoved = false;
    canvas.setPointerCapture(down.pointerId);
    if (!isClose) player.seek(time);
    canvas.onpointermove = ({ offsetX }) => {
      hasMoved ||= Math.abs(offsetX - down.offsetX) > DRAG_PIXELS;
      if (hasMoved) player.seek(isClose ? before - (offsetX - down.offsetX) * perPixel : from + offsetX * perPixel);
    };
    canvas.onpointerup = () => isClose && !hasMoved && commands.perform(() => this.#tap(time, TAP_PIXELS * perPixel, down.offsetY > 0.6 * canvas.clientHeight));
    canvas.onlostpointercapture = () => { canvas.onpointermove = canvas.onpointerup = null; };
  }

  #tap(time, reach, isLowerHalf) {
    const { store, player, marker, tagger } = this.#page;
    const gap = (item) => Math.max(item.start - time, time - endOf(item), 0), length = (item) => endOf(item) - item.start;
    const isOtherLane = (item) => isProposal(item) !== isLowerHalf;
    const [near] = store.inVideo(player.name).filter((item) => gap(item) < reach)
      .sort((a, b) => isOtherLane(a) - isOtherLane(b) || gap(a) - gap(b) || length(a) - length(b));
    const isWithinChosenSpan = near && isSpan(near) && near === marker.item && marker.isChosen;
    if (!near || isWithinChosenSpan || marker.isPickedUp || tagger.openSpan) player.seek(time);
    else tagger.choose(near);
  }
}
