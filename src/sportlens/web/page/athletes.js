// Shows a box around each athlete who is followed, while the picture is paused.
import { $, get, make } from "./common.js";

let asked = "";

export async function showAthletes(player) {
  const { video } = player, key = video.paused && video.readyState > 1 ? `${player.number} ${player.now}` : "";
  if (key === asked) return;
  asked = key;
  $("#boxes").replaceChildren();
  const boxes = key ? await get(`videos/${player.number}/athletes`, { time: player.now }).catch(() => []) : [];
  if (key !== asked) return;
  // Places count from the picture's middle, in its heights. The style sheet turns those into pixels.
  $("#boxes").style.setProperty("--shape", video.videoWidth / video.videoHeight);
  $("#boxes").replaceChildren(...boxes.map((edges) => {
    const box = make("i", "");
    ["left", "top", "right", "bottom"].forEach((edge, index) => box.style.setProperty(`--box-${edge}`, edges[index]));
    return box;
  }));
}
