// The review page: it puts the parts together, and keeps the screen up to date with them.
import { setUpArea } from "./area.js";
import { showAthletes } from "./athletes.js";
import { guardClicks } from "./clicks.js";
import { Commands } from "./commands.js";
import { $, clock, get, groupBy, notice, onLogin, pause, setText } from "./common.js";
import { showComparison } from "./compare.js";
import { Marker } from "./marker.js";
import { Messages } from "./messages.js";
import { Names } from "./names.js";
import { Palette } from "./palette.js";
import { Playlist } from "./playlist.js";
import { ReviewPlayer } from "./review-player.js";
import { Strip } from "./strip.js";
import { TabMemory } from "./tab-memory.js";
import { TableNotes } from "./table-notes.js";
import { TagList } from "./tag-list.js";
import { TagStore } from "./tag-store.js";
import { Tagger } from "./tagger.js";
import { isProposal } from "./tags.js";

const POLL_MS = 700;
let about = null, isReady = false, shown = "", drawn = "";
onLogin(() => document.activeElement.blur());
while (!(about = await get("review").catch((error) => notice(error.message)))) await pause(500);

const video = $("video"), memory = new TabMemory(about.key), player = new ReviewPlayer(video, about.videos);
const store = new TagStore(about, memory, () => isReady && show());
for (await store.poll(); !store.state; await store.poll()) {
  notice(store.trouble);
  await pause(500);
}
notice("");

const marker = new Marker(store, player), playlist = new Playlist(store, player, marker, memory);
const tagger = new Tagger(store, player, marker, playlist);
// Each part of the screen reaches the others through `page`.
const page = { about, memory, store, player, marker, playlist, tagger, show };
const messages = page.messages = new Messages(page), palette = page.palette = new Palette(page), names = page.names = new Names(page);
const commands = page.commands = new Commands(page), tableNotes = page.tableNotes = new TableNotes(page), list = new TagList(page);
const strips = [new Strip($("#close"), true, page), new Strip($("#whole"), false, page)];

// The screen is shown anew when one of these changes by itself, as the video plays.
const situation = () => [marker.item?.id, marker.takesClass, player.number, Boolean(player.about), playlist.isOn, playlist.index, playlist.isRunning, playlist.isBetweenHits, video.paused].join();
const place = () => [player.number, player.now, video.paused, video.readyState].join();

function show() {
  tagger.update();
  const { item } = marker, { kind, tags, problem } = store.state;
  shown = situation();
  $("#videos").value = player.number;
  $("#speed").value = player.speed;
  Object.assign($("#kind select"), { value: kind, disabled: tags.length > 0 || Boolean(problem) });
  setText("#play span", video.paused && !playlist.isRunning ? "Play" : "Pause");
  setText("#remove span", playlist.isChecking || (item ? isProposal(item) : playlist.current && isProposal(playlist.current)) ? "Reject" : "Delete");
  setText("#move span", kind === "moments" ? "Move here" : "Start here");
  setText("#accept-watched span", `Accept the ${playlist.watchedProposals.length || ""} watched`.replace("  ", " "));
  $("#pick-up").ariaPressed = marker.isPickedUp;
  $("#check").ariaPressed = playlist.isOn && !playlist.playsOn;
  $("#play-all").ariaPressed = playlist.isOn && playlist.playsOn;
  for (const part of [messages, palette, list, names, tableNotes]) part.show();
  commands.showButtons();
  draw();
}

// This is the part of the screen that follows the playhead.
function draw() {
  drawn = place();
  for (const strip of strips) strip.draw();
  list.follow();
  palette.showClassAction();
  setText("#time b", clock(player.now, 2));
  setText("#time span", ` / ${clock(player.length)}`);
  showAthletes(player);
}

function onFrame() {
  requestAnimationFrame(onFrame);
  // What plays behind a dialog is not attended to, so it must not count as watched.
  if ($("dialog[open]")) playlist.pause();
  if (!playlist.isRunning && drawn === place() && shown === situation()) return;
  tagger.update();
  // Whether a span's edge can move here depends on the playhead too.
  if (shown !== situation() || (marker.item && store.state.kind !== "moments")) show();
  else draw();
}

const rememberPlace = () => memory.set("place", { name: player.name, time: player.now, speed: player.speed });

guardClicks(video);
setUpArea(player);
video.onclick = () => commands.perform(() => playlist.playOrPause());
$("#show-compare").onclick = () => commands.perform(() => showComparison(page));
$("#speed").onchange = ({ target }) => { player.speed = Number(target.value); };
$("#videos").onchange = ({ target }) => commands.perform(() => tagger.openVideo(Number(target.value)));
$("#kind select").onchange = ({ target }) => commands.perform(() => store.changeWithoutUndo({ kind: target.value }));
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => $("dialog[open]") || document.activeElement.blur();
}
document.addEventListener("visibilitychange", () => playlist.isRunning && playlist.pause());
addEventListener("pagehide", rememberPlace);
addEventListener("beforeunload", (event) => store.isSaved || store.isReloading || event.preventDefault());

// Videos of one name in different folders are told apart by their folders.
const byFileName = groupBy(about.videos, ({ name }) => name.split("/").at(-1));
const shortName = (name) => byFileName.get(name.split("/").at(-1)).length > 1 ? name : name.split("/").at(-1);
document.title = `${about.table} · sportlens`;
$("h1").textContent = about.table;
$("#videos").append(...about.videos.map(({ name }, index) => new Option(shortName(name), index)));
$("#speed").append(...player.speeds.map((each) => new Option(`${each}×`, each)));

const last = memory.get("place", {}), isKnown = player.numberOf(last.name) >= 0;
player.speed = last.speed;
player.goTo(isKnown ? last.name : about.videos[0].name, isKnown ? last.time : 0);
isReady = true;
show();
onFrame();
for (;;) {
  await pause(POLL_MS);
  rememberPlace();
  await store.poll();
  // A video that was asked for while the server was away is opened once it is back.
  if (player.failure && !player.failure.status && !store.trouble) player.goTo(player.name, player.now);
}
