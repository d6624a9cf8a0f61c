// Shows a box around each athlete in a paused picture, and names the one that is clicked.
import { $, get, make } from "./common.js";

let middles = [], asked = "";

// The picture may have bars within its element, so places are counted from the middle, in heights.
function pictureHeight(video) {
  return Math.min(video.clientHeight, video.clientWidth * video.videoHeight / video.videoWidth);
}

export async function showAthletes(player) {
  const { video } = player, key = video.paused && video.readyState > 1 ? `${player.number} ${player.now}` : "";
  if (key === asked) return;
  asked = key;
  $("#boxes").replaceChildren();
  const boxes = key ? await get(`videos/${player.number}/athletes`, { time: player.now }).catch(() => []) : [];
  if (key !== asked) return;
  middles = boxes.map(([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2]);
  const scale = pictureHeight(video);
  $("#boxes").replaceChildren(...boxes.map(([left, top, right, bottom]) => {
    const box = make("i", ""), [x, y] = [video.clientWidth / 2 + left * scale, video.clientHeight / 2 + top * scale];
    Object.assign(box.style, { left: `${x}px`, top: `${y}px`, width: `${(right - left) * scale}px`, height: `${(bottom - top) * scale}px` });
    return box;
  }));
}

// Names of places carry over to other matches. `known` has those that the table already uses.
export function placeAt(event, video, known) {
  const frame = video.getBoundingClientRect(), scale = pictureHeight(video);
  const click = [(event.clientX - frame.x - frame.width / 2) / scale, (event.clientY - frame.y - frame.height / 2) / scale];
  const distance = ([x, y]) => Math.hypot(x - click[0], y - click[1]);
  const [own, ...others] = middles.length > 1 ? middles.toSorted((a, b) => distance(a) - distance(b)) : [click, [0, 0.05]];
  const offset = (group, axis) => own[axis] - group.reduce((sum, place) => sum + place[axis], 0) / group.length;
  const depth = offset(others, 1) > 0 ? "near" : "far", side = (group) => offset(group, 0) > 0 ? "right" : "left";
  if (others.length > 1) return `${depth} ${side(others.toSorted((a, b) => Math.abs(a[1] - own[1]) - Math.abs(b[1] - own[1])).slice(0, 1))}`;
  if (known.includes("near") || known.includes("far")) return depth;
  const isSideOn = known.includes("left") || known.includes("right") || Math.abs(offset(others, 0)) > 4 * Math.abs(offset(others, 1)) + 0.2;
  return isSideOn ? side(others) : depth;
}
