// Draws a stretch of a video's time. Tags stand in the upper half, and proposals hollow below.
import { clock } from "./common.js";
import { isProposal } from "./ledger.js";

const COLOURS = ["#6cb6ff", "#ffb454", "#6fdc9a", "#ff8aa0", "#c7a2ff", "#5fe0dc", "#e6dc6b", "#f59cf0"];
export const colourOf = (number) => COLOURS[number % COLOURS.length] ?? "#9fadbb";

export function drawStrip(canvas, [from, to], { items, through, selected, now, colour, isClose }) {
  const width = canvas.clientWidth, height = canvas.clientHeight, pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (time) => (time - from) / (to - from) * width, top = isClose ? 16 : 2, lane = (height - top - 2) / 2;
  pen.fillStyle = "#2a3846";
  for (const [start, end] of through) pen.fillRect(x(start), 0, x(end) - x(start), height);
  pen.font = "12px system-ui";
  pen.fillStyle = "#9fadbb";
  const step = (to - from) / 6;
  for (let time = Math.ceil(Math.max(from, 0) / step) * step; isClose && time < to; time += step) pen.fillText(clock(time), x(time) + 3, 12);
  const drawn = new Set();
  for (const item of items) {
    if ((item.end ?? item.start) < from || item.start > to) continue;
    const least = isClose ? 10 : 2, length = Math.max(x(item.end ?? item.start) - x(item.start) - 1, least);
    const left = Math.round(x(item.start) - (item.end ? 0 : least / 2)), y = top + lane * isProposal(item);
    if (!item.end && item !== selected && drawn.size === drawn.add(2 * left + isProposal(item)).size) continue;
    pen.fillStyle = pen.strokeStyle = colour(item);
    pen[isProposal(item) && isClose ? "strokeRect" : "fillRect"](left + .5, y + 2.5, length, lane - 5);
    if (item === selected) {
      pen.strokeStyle = "#fff";
      pen.strokeRect(left - 1.5, y + .5, length + 4, lane - 1);
    }
    const text = item.values.label ?? "", start = Math.max(left, 0) + 5;
    if (isClose && start + pen.measureText(text).width < left + length) {
      pen.fillStyle = isProposal(item) ? "#eaf0f6" : "#12171d";
      pen.fillText(text, start, y + lane / 2 + 4);
    }
  }
  pen.fillStyle = "#fff";
  pen.fillRect(x(now) - 1, 0, 2, height);
}
