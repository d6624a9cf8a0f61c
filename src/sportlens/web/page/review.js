// The review page: it draws the tagger's state, and hands it the keys and the clicks.
import { placeAt, showAthletes } from "./athletes.js";
import { $, arrange, button, clock, counted, get, make, nameKey, notice, onLogin, pause, percent, reporting } from "./common.js";
import { Ledger, isProposal } from "./ledger.js";
import { Player } from "./player.js";
import { colourOf, drawStrip } from "./strip.js";
import { showExport, showSummary } from "./summary.js";
import { Tagger } from "./tagger.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4], ROWS = 40, ENOUGH = 35;
let about = null, own = [], colours = new Map(), palette = "", drawn = "", speed = 1;
onLogin(() => {});
while (!(about = await get("review").catch((error) => notice(error.message)))) await pause(500);
notice("");

const video = $("video"), player = new Player(video);
const ledger = new Ledger(about.table, (hasChanged) => hasChanged ? (tagger.sort(), show()) : showStatus());
const tagger = new Tagger(ledger, player, about.videos, show);
const words = (item) => [...ledger.fields.keys()].map((field) => item.values[field]).filter(Boolean).join(" · ") || "no class";
const colour = (item) => colourOf(colours.get(nameKey(item.values.label ?? "")));
const length = () => about.videos[player.number ?? 0].duration_s;
const closeView = () => (ledger.kind === "sports" ? [-60, 60] : [-6, 6]).map((offset) => player.now + offset);

function hint() {
  const { selected, tour, spanStart } = tagger, count = ledger.tags.length;
  if (spanStart) return `${spanStart.label} runs from ${clock(spanStart.time, 1)}. Press its key again where it ends, or Esc.`;
  if (tour?.playsOn) return `${tour.waiting.length} more will play. Correct any that is wrong with its key, or stop with Esc.`;
  if (selected && isProposal(selected)) return "Enter accepts this proposal, another key corrects it, and Delete rejects it.";
  if (ledger.proposals.length) return `${counted(ledger.proposals.length, "proposal")} to check, the least sure first.`;
  if (!ledger.fields.get("label").length) return ledger.kind === "sports" ? "The segments appear as they are found." : "Start by adding your classes, such as forehand and backhand.";
  if (selected && !selected.values.player && ledger.kind === "moments") return "Click the athlete who played it, if you want counts by player.";
  if (count < ENOUGH && ledger.kind !== "sports") return `Press a class's key at ${ledger.kind === "moments" ? "each hit" : "the start and the end of each action"}, and skip none in a rally. ${count} of about ${ENOUGH} before Learn.`;
  return "Learn finds more like these.";
}

function showStatus() {
  const { doing, share, is_learning, message } = ledger.status;
  $("#status").textContent = doing ? `${is_learning && doing !== "Learning" ? "Before learning: " : ""}${doing}…` : message;
  Object.assign($("progress"), { hidden: !doing, value: share });
  $("#learn").disabled = is_learning;
  $("#saved").textContent = ledger.isSaved ? "Saved" : "Saving…";
}

function showPalette() {
  const used = new Set(tagger.items.flatMap((item) => Object.entries(item.values).map(([field, name]) => `${field}=${name}`)));
  const isUsed = ({ field, name }) => used.has(`${field}=${name}`);
  if (palette !== (palette = JSON.stringify([...ledger.fields.values()].flat().map((value) => [value, isUsed(value)])))) {
    $("#fields").replaceChildren(...[...ledger.fields].map(([field, values]) => make("div", "field",
      make("small", "", { label: "Class", player: "Player" }[field] ?? field),
      ...values.flatMap((value, index) => {
        const element = Object.assign(button(() => act(() => tagger.give(value)), make("kbd", "", value.key ?? ""), value.name), { choice: value });
        if (field === "label") element.style.borderLeft = `4px solid ${colourOf(index)}`;
        const drop = Object.assign(button(() => ledger.change({ drop_values: [[field, value.name]] }), "×"), { ariaLabel: `Remove ${value.name}`, className: "drop" });
        return isUsed(value) ? [element] : [element, drop];
      }),
      Object.assign(button(() => askForValues(field), "+"), { ariaLabel: `Add to ${field}` }))));
  }
  for (const element of $("#fields").querySelectorAll("button")) {
    if (element.choice) element.ariaPressed = nameKey(tagger.selected?.values[element.choice.field] ?? "") === nameKey(element.choice.name);
  }
}

function showList() {
  const here = own.includes(tagger.selected) ? own.indexOf(tagger.selected) : own.findLastIndex((item) => item.start <= player.now);
  const first = Math.max(Math.min(here - ROWS / 2, own.length - ROWS), 0);
  arrange($("#list"), own.slice(first, first + ROWS).map((item) => {
    const row = button(() => tagger.choose(item), make("small", "", clock(item.start, 1)), make("span", "", words(item)), make("small", "", isProposal(item) ? `${percent(item.score)}?` : ""));
    Object.assign(row, { className: isProposal(item) ? "proposal" : "", ariaPressed: item === tagger.selected, tabIndex: -1 });
    row.style.borderLeftColor = colour(item);
    return row;
  }));
  const row = $("#list").children[here - first];
  if (row) $("#list").scrollTop = row.offsetTop - $("#list").clientHeight / 2;
}

function show() {
  const { selected } = tagger, watched = tagger.watchedProposals.length;
  own = tagger.items.filter((item) => item.video === tagger.video);
  colours = new Map(ledger.fields.get("label").map(({ name }, index) => [nameKey(name), index]));
  $("#hint").textContent = hint();
  $("#caption").textContent = selected ? `${words(selected)}${isProposal(selected) ? ` · ${percent(selected.score)}?` : ""}` : "";
  $("#caption").className = selected && isProposal(selected) ? "proposal" : "";
  $("#tally").textContent = `${counted(ledger.tags.length, "tag")}${ledger.proposals.length ? ` · ${counted(ledger.proposals.length, "proposal")}` : ""}`;
  $("#videos").value = player.number;
  $("#kind").hidden = ledger.tags.length > 0;
  $("#kind select").value = ledger.kind;
  $("#proposing").hidden = !ledger.proposals.length;
  $("#accept").hidden = !selected || !isProposal(selected);
  $("#remove").hidden = $("#move").hidden = !selected;
  $("#remove span").textContent = selected && isProposal(selected) ? "Reject" : "Delete";
  $("#move span").textContent = selected?.end ? "Start here" : "Move here";
  $("#end").hidden = !selected?.end;
  $("#accept-watched").hidden = !watched || !ledger.proposals.length;
  $("#accept-watched span").textContent = `Accept the ${watched} watched`;
  $("#undo").disabled = !ledger.canUndo;
  $("#lost").hidden = !ledger.lost.length;
  $("#lost span").textContent = `An edit outside this page removed or turned back ${counted(ledger.lost.length, "tag")}.`;
  showStatus();
  showPalette();
  showList();
  drawn = "";
  draw();
}

function draw() {
  if (drawn === (drawn = `${player.number} ${player.now} ${video.paused} ${video.readyState} ${innerWidth}`)) return;
  const state = { items: own, through: ledger.through[tagger.video], selected: tagger.selected, now: player.now, colour };
  drawStrip($("#close"), closeView(), { ...state, isClose: true });
  drawStrip($("#whole"), [0, length()], state);
  $("#time").textContent = `${clock(player.now, 2)} / ${clock(length())}`;
  $("#play span").textContent = video.paused ? "Play" : "Pause";
  showAthletes(player);
}

const act = reporting("#notice", async (action) => {
  if (await action() === false) $("#hint").textContent = "That needs a tag or a proposal. Choose one with ↑ or ↓.";
});
const byHand = (action) => async () => { tagger.letGo(); await action(); show(); };
const openVideo = (number) => byHand(() => about.videos[number] && ((tagger.selected = null), player.open(number, 0)));
const jump = (seconds) => byHand(() => player.seek(player.now + seconds))();

function setSpeed(value) {
  speed = value ?? speed;
  $("#speed").value = video.defaultPlaybackRate = video.playbackRate = speed;
}

function askForValues(field) {
  const form = $("#naming form");
  form.reset();
  form.column.value = field ?? "";
  $("#column").hidden = !(form.column.required = !field);
  $("#naming h2").textContent = { label: "New classes", player: "New players" }[field] ?? (field ? `More of ${field}` : "A new tag");
  form.names.setAttribute("list", ledger.kind === "sports" && field === "label" ? "sports" : "");
  $("#naming").showModal();
}

$("#naming form").onsubmit = () => {
  const { column, names } = $("#naming form"), typed = column.value.trim();
  const field = [...ledger.fields.keys()].find((each) => nameKey(each) === nameKey(typed)) ?? typed;
  ledger.change({ add_values: names.value.split(",").map((name) => [field, name.trim()]).filter(([, name]) => name) });
};

// Each command has its keys, and the id of its button if it has one.
const COMMANDS = [
  [" ", "play", byHand(() => video.paused ? player.play() : video.pause())],
  ["ArrowLeft ,", "back", byHand(() => player.step(-1))],
  ["ArrowRight .", "on", byHand(() => player.step(1))],
  ["Shift+ArrowLeft", null, () => jump(-2)],
  ["Shift+ArrowRight", null, () => jump(2)],
  ["[ -", null, () => setSpeed(SPEEDS[SPEEDS.indexOf(speed) - 1])],
  ["] + =", null, () => setSpeed(SPEEDS[SPEEDS.indexOf(speed) + 1])],
  ["ArrowUp", null, () => tagger.neighbour(-1)],
  ["ArrowDown", null, () => tagger.neighbour(1)],
  ["PageUp", null, () => openVideo(player.number - 1)()],
  ["PageDown", null, () => openVideo(player.number + 1)()],
  ["Enter", "accept", () => tagger.accept()],
  ["Shift+Enter", "accept-watched", () => tagger.acceptWatched()],
  ["Delete Backspace", "remove", () => tagger.remove()],
  ["Escape", null, byHand(() => { tagger.selected = tagger.spanStart = null; video.pause(); })],
  ["Shift+a", null, () => tagger.nextPlayer()],
  ["Shift+i", "move", () => tagger.moveHere("start")],
  ["Shift+o", "end", () => tagger.moveHere("end")],
  ["Shift+c", "check", () => tagger.check(false)],
  ["Shift+p", "play-all", () => tagger.check(true)],
  ["Shift+l", "learn", () => ledger.learn()],
  ["Shift+n", null, () => askForValues("label")],
  ["Shift+t", "new-tag", () => askForValues(null)],
  ["Shift+s", "show-summary", () => showSummary(tagger.items.filter((item) => !isProposal(item)), ledger, (tags) => tagger.goThrough(tags))],
  ["Shift+e", "show-export", () => showExport(tagger.items, ledger)],
  ["Control+z", "undo", () => tagger.reverse(false)],
  ["Control+Shift+z Control+y", null, () => tagger.reverse(true)],
  ["?", "show-help", () => $("#help").showModal()],
];
const commands = new Map(COMMANDS.flatMap(([keys, , action]) => (keys === " " ? [keys] : keys.split(" ")).map((key) => [key, action])));
for (const [, id, action] of COMMANDS) if (id) $(`#${id}`).onclick = () => act(action);

document.onkeydown = (event) => {
  const isOwn = event.target.matches("input, select") || (event.target.matches("button") && [" ", "Enter"].includes(event.key));
  if (isOwn || event.altKey || $("dialog[open]")) return;
  // Some keyboards need Shift for digits and signs, so it counts only with letters and named keys.
  const isShifted = event.shiftKey && /^(\p{L}|\w{2,})$/u.test(event.key), base = event.key.length > 1 ? event.key : event.key.toLowerCase();
  const key = `${event.ctrlKey || event.metaKey ? "Control+" : ""}${isShifted ? "Shift+" : ""}${base}`;
  const value = [...ledger.fields.values()].flat().find((each) => each.key === key);
  const action = commands.get(key) ?? (value && (() => tagger.give(value)));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || /Arrow|^[,.]$/.test(key)) act(action);
};
// After a click, Space and Enter must go on working as commands, and not press that button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
document.addEventListener("change", (event) => event.target.matches("body > * select") && !$("dialog[open]") && event.target.blur());
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => document.activeElement.blur();
}

video.onclick = (event) => {
  if (!tagger.selected || ledger.kind === "sports") return act(commands.get(" "));
  const known = ledger.fields.get("player").map(({ name }) => nameKey(name));
  tagger.give({ field: "player", name: placeAt(event, video, known) });
};
for (const [canvas, view] of [[$("#close"), closeView], [$("#whole"), () => [0, length()]]]) {
  canvas.onpointerdown = (down) => {
    const [from, to] = view(), perPixel = (to - from) / canvas.clientWidth, time = from + down.offsetX * perPixel, before = player.now;
    const gap = (item) => Math.max(item.start - time, time - (item.end ?? item.start), 0);
    const isClose = canvas.id === "close";
    let hasMoved = false;
    tagger.letGo();
    canvas.setPointerCapture(down.pointerId);
    if (!isClose) player.seek(time);
    canvas.onpointermove = ({ offsetX }) => {
      if ((hasMoved ||= Math.abs(offsetX - down.offsetX) > 3)) player.seek(isClose ? before - (offsetX - down.offsetX) * perPixel : from + offsetX * perPixel);
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      const [near] = own.filter((item) => gap(item) < 10 * perPixel).sort((a, b) => gap(a) - gap(b));
      if (isClose && !hasMoved && near && near !== tagger.selected) return tagger.choose(near);
      if (isClose && !hasMoved) player.seek(time);
      show();
    };
  };
}
$("#speed").onchange = () => setSpeed(Number($("#speed").value));
$("#videos").onchange = () => act(openVideo(Number($("#videos").value)));
$("#kind select").onchange = () => ledger.note({ kind: $("#kind select").value });
$("#bring-back").onclick = () => ledger.change({ edits: ledger.lost });
$("#forget").onclick = () => ledger.note({ forget_lost: true });
addEventListener("beforeunload", (event) => ledger.isSaved || event.preventDefault());

document.title = `${about.table} · sportlens`;
$("h1").textContent = about.table;
$("#videos").append(...about.videos.map(({ name }, index) => new Option(name.split("/").at(-1), index)));
$("#speed").append(...SPEEDS.map((each) => new Option(`${each}×`, each, each === 1, each === 1)));
$("#sports").append(...about.sports.map((name) => new Option(name)));
while (!ledger.tags) await ledger.poll().then(() => ledger.tags || pause(500));
await act(openVideo(0));
(function frame() {
  // What plays behind a dialog is not seen, so it must not count as watched.
  if ($("dialog[open]") && (tagger.tour || !video.paused)) {
    tagger.letGo();
    video.pause();
    show();
  }
  tagger.tick();
  draw();
  requestAnimationFrame(frame);
})();
for (;;) {
  await pause(700);
  await ledger.poll();
}
