// Makes the report's figures tappable, and puts any two of its strokes side by side.
import { $, button, make } from "./common.js";
import { SideBySide, bytesOf, drawSkeleton } from "./side-by-side.js";

const LISTED = 48, TAP_PX = 22;
const strokes = JSON.parse($("#data").textContent), videos = new Map();
for (const video of document.querySelectorAll("video[data-stroke]")) {
  videos.set(Number(video.dataset.stroke), video);
  video.controls = false;
}
const { zero } = document.body.dataset;
const timeOf = ({ video, time }) => video ? `${time} in ${video}` : time;
const choices = strokes.map((stroke, index) => ({
  group: stroke.kind, name: `${videos.has(index) && videos.size < strokes.length ? "▸ " : ""}${timeOf(stroke)}`,
}));

function load(index) {
  const video = videos.get(index), { rate, contact } = video?.dataset ?? {};
  return { ...strokes[index], mp4: video && bytesOf(video.src.split(",")[1]), rate: Number(rate), contact: Number(contact) };
}

function thumbnail(index, canvas = make("canvas", "")) {
  canvas.width = canvas.height = 200;
  if (strokes[index].pose) drawSkeleton(canvas, strokes[index], 0, true);
  return canvas;
}

let sheetPair = null;

// The most typical other stroke of its kind stands beside the chosen one, until the user picks another.
function openSheet(name, indices, first) {
  const list = $("#sheet-list .tiles"), tiles = new Map();
  sheetPair ??= new SideBySide($("#sheet-pair"), choices, load, zero);
  let picked = null;
  sheetPair.onPick = (side, index) => side ? picked = index : mark(index);
  const mark = (index) => tiles.forEach((tile, own) => { tile.ariaPressed = own === index; });
  const choose = async (index) => {
    mark(index);
    $("#sheet").scrollTop = 0;
    await sheetPair.show(index, picked ?? strokes[index].peer ?? [...indices, ...videos.keys()].find((other) => other !== index) ?? index);
    if ($("#sheet").open && !matchMedia("(prefers-reduced-motion)").matches) sheetPair.play();
  };
  const listMore = () => {
    for (const index of indices.slice(tiles.size, tiles.size + LISTED)) {
      const picture = videos.has(index) ? Object.assign(make("img", ""), { src: videos.get(index).poster, alt: "" }) : thumbnail(index);
      tiles.set(index, Object.assign(button(() => choose(index), picture, make("b", "", strokes[index].kind), timeOf(strokes[index])), { className: "tile" }));
      list.append(tiles.get(index));
    }
    $("#more").hidden = tiles.size === indices.length;
  };
  $("#sheet-name").replaceChildren(name, " ", make("small", "", `(${indices.length})`));
  list.replaceChildren();
  $("#more").onclick = listMore;
  listMore();
  for (const video of document.querySelectorAll(".reels video")) video.pause();
  $("#sheet").showModal();
  choose(first ?? indices.find((index) => videos.has(index)) ?? indices[0]);
}

const behind = (element) => element.dataset.strokes.split(" ").map(Number);

// Dots and thin bars are too small for a finger, so a tap takes what lies near it.
function tapChart(chart, { clientX, clientY }) {
  const near = [...chart.querySelectorAll("[data-strokes]")].map((shape) => {
    const { left, right, top, bottom } = shape.getBoundingClientRect();
    const down = shape.dataset.name ? 0 : (top + bottom) / 2 - clientY;
    return { shape, way: Math.hypot(Math.max(left - clientX, clientX - right, 0), down) };
  }).filter(({ way }) => way < TAP_PX).sort((a, b) => a.way - b.way).map(({ shape }) => shape);
  if (near[0]?.dataset.name) openSheet(near[0].dataset.name, behind(near[0]));
  else if (near.length) openSheet("Hit from here", near.flatMap(behind), behind(near[0])[0]);
}

document.addEventListener("click", (event) => {
  const chart = event.target.closest(".nearest"), figure = event.target.closest("[data-strokes]");
  if (chart) tapChart(chart, event);
  else if (figure?.dataset.strokes) openSheet(figure.dataset.name, behind(figure), figure.dataset.first && Number(figure.dataset.first));
});
$("#close").onclick = () => $("#sheet").close();
$("#sheet").onclose = () => sheetPair.pause();
for (const canvas of document.querySelectorAll("canvas[data-stroke]")) thumbnail(Number(canvas.dataset.stroke), canvas);
document.body.classList.add("has-script");

// At first, it has the most typical stroke of two players, or else one's most and least typical.
if (strokes.length) {
  const cards = [...document.querySelectorAll("#technique details")], firsts = (card) => [...card?.querySelectorAll("[data-first]") ?? []].map((tile) => Number(tile.dataset.first));
  const main = cards.find((card) => card.open), labelOf = (card) => card.querySelector("b").textContent;
  const other = cards.find((card) => card !== main && labelOf(card) === labelOf(main)) ?? cards.find((card) => card !== main && card.open), first = firsts(main)[0] ?? 0;
  new SideBySide($("#pair"), choices, load, zero).show(first, firsts(other)[0] ?? firsts(main).slice(1).at(-1) ?? (first + 1) % strokes.length);
}
