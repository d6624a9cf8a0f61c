// The dialog that plays a result or shows a photo, and the words that describe one.
import { $, clock, paint, reporting } from "./common.js";
import { Player } from "./player.js";

export const PROBLEMS = {
  missing: "The file is missing. Mount its drive, or index again.",
  changed: "The file has changed. Index again.",
  unindexed: "The file is no longer in the index.",
};
export const isPhoto = (hit) => hit.start_s === null;
export const fileName = (hit) => hit.path.split(/[\\/]/).at(-1);
export const exactClock = (seconds) => clock(seconds, 3).replace(/\.?0*$/, "");
export const span = (hit) => isPhoto(hit) ? "photo" : `${clock(hit.start_s)}–${clock(hit.end_s)}`;

const player = new Player($("video"));
let stop_s = Infinity;

// A result plays from just before its best moment. With `isExact`, it plays its span and stops.
export const view = reporting("#problem", async (hit, isExact = false) => {
  $("#viewer h2").textContent = `${fileName(hit)} · ${span(hit)}`;
  $("#where").textContent = hit.path;
  $("video").hidden = $("#viewer .picture").hidden = $("#problem").hidden = true;
  $("#viewer img").removeAttribute("src");
  delete $("#viewer img").dataset.path;
  $("#viewer").showModal();
  if (hit.problem) throw new Error(PROBLEMS[hit.problem]);
  $(isPhoto(hit) ? "#viewer .picture" : "video").hidden = false;
  if (isPhoto(hit)) {
    await paint($("#viewer img"), `photos/${hit.place[0]}.jpg`);
    if ($("#viewer img").dataset.path === `photos/${hit.place[0]}.jpg` && !$("#viewer img").src) {
      throw new Error("The file is missing or has changed. Index again.");
    }
    return;
  }
  stop_s = isExact ? hit.end_s : Infinity;
  await player.open(hit.place[0], isExact ? hit.start_s : Math.max(hit.start_s, hit.time_s - 2));
  if ($("#viewer").open) player.play();
});

$("video").addEventListener("timeupdate", () => {
  if (player.now < stop_s) return;
  $("video").pause();
  player.seek(stop_s);
  stop_s = Infinity;
});
$("#close").onclick = () => $("#viewer").close();
$("#viewer").onclose = () => player.close();
