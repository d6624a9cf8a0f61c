// A dialog in which the corners of the playing area are clicked on a still of the video.
import { $, button, get, make, reporting, send } from "./common.js";

export function setUpArea(player) {
  const canvas = make("canvas", ""), hint = Object.assign(make("p", "dim"), { id: "area-hint", role: "status" });
  const still = make("canvas", ""), every = Object.assign(make("input", ""), { type: "checkbox" });
  let corners = [], number = 0;

  function draw() {
    const pen = canvas.getContext("2d"), unit = Math.max(canvas.width, canvas.height) / 300;
    const places = corners.map(([x, y]) => [x * canvas.width, y * canvas.height]);
    pen.drawImage(still, 0, 0);
    Object.assign(pen, { strokeStyle: "#ffe600", fillStyle: "#ffe60030", lineWidth: unit });
    pen.beginPath();
    for (const place of places) pen.lineTo(...place);
    pen.closePath();
    pen.fill();
    pen.stroke();
    for (const [x, y] of places) pen.strokeRect(x - unit, y - unit, 2 * unit, 2 * unit);
    hint.textContent = "Click the corners of the ground on which the players move. Only people whose feet are in it count.";
    save.disabled = corners.length > 0 && corners.length < 3;
  }

  const save = button(reporting("#area-hint", async () => {
    await send("PUT", `videos/${number}/area`, { corners, for_all: every.checked });
    dialog.close();
  }), "Save");
  save.className = "main";
  const changing = (change) => (event) => {
    corners = change(event);
    draw();
  };
  canvas.style.cssText = "display: block; width: auto; height: auto; max-width: 100%; max-height: 55dvh; margin: 0 auto .5rem; cursor: crosshair; touch-action: manipulation";
  canvas.onclick = changing((event) => [...corners, [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight]]);
  const buttons = [button(changing(() => corners.slice(0, -1)), "Take back a corner"), button(changing(() => []), "No area"), save];
  const dialog = Object.assign(make("dialog", "",
    make("header", "", make("h2", "", "Playing area"), make("button", "close", "Cancel")),
    make("div", "", canvas, hint, make("label", "", every, " For all the videos"), make("div", "buttons", ...buttons)),
  ), { id: "area" });
  document.body.append(dialog);

  $("#tools").append(button(reporting("#notice", async () => {
    const { video } = player;
    if (video.readyState < 2) return;
    number = player.number;
    for (const each of [canvas, still]) Object.assign(each, { width: video.videoWidth, height: video.videoHeight });
    still.getContext("2d").drawImage(video, 0, 0);
    corners = await get(`videos/${number}/area`);
    draw();
    dialog.showModal();
  }), "Playing area…"));
}
