// The wall: copies first, then the streams with a wanted label, and the dead links folded away.
import { $, Lost, arrange, button, download, get, make, nameKey, onLogin, paint, pause, picture, request, setText } from "./common.js";
import { answer, shotPath, showCorrections, showHistory } from "./history.js";
import { copyingStreams, fetchMatches, onMatchChange, showMatches } from "./wall-matches.js";
import { attempt, setConnectionProblem } from "./wall-notice.js";

const POLL_MS = 2000, PAGE = 60, DOUBLE_MS = 500, DOUBLE_PIXELS = 30;
const cards = new Map(), rows = new Map();
let streams = [], polls = 0, shown = PAGE, shownDead = PAGE, clockAhead = 0;

function age(time) {
  const seconds = Math.max((Date.now() - clockAhead - new Date(time)) / 1000, 0);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

function kept(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

function card(stream) {
  const element = kept(cards, stream.name, () => Object.assign(
    button(() => showHistory(stream.name), picture(null),
      make("span", "answer", make("b", ""), make("span", "state")),
      make("span", "", stream.name), make("span", "", make("small", ""))),
    { className: "card" }));
  const facts = [stream.time && age(stream.time), stream.reference && "reference", stream.dropped && `${stream.dropped} dropped`];
  element.dataset.state = stream.state;
  element.querySelector(".state").textContent = stream.state;
  element.querySelector("small").textContent = facts.filter(Boolean).join(" · ");
  // The words wait for their picture, so that they never stand under another.
  const image = element.querySelector("img"), path = shotPath(stream.screenshot);
  if (image.dataset.path !== (path ?? "")) element.painted = paint(image, path);
  Promise.resolve(element.painted).then(() => {
    if (image.dataset.path !== (path ?? "")) return;
    const words = element.querySelector("b"), correction = stream.picture_correction;
    const own = stream.time ? answer({ label: stream.picture_label, score: stream.picture_score }) : "no picture yet";
    words.textContent = correction ? `${correction} (corrected)` : own;
    words.className = correction ? "corrected" : "";
  });
  return element;
}

// A link that was down when `watch` stopped is still a dead link.
const isDead = (stream) => stream.state === "down" || (stream.state === "stopped" && stream.problem !== null);

function deadRow(stream) {
  const element = kept(rows, stream.name, () => button(() => showHistory(stream.name), make("span", "", stream.name), make("small", "down")));
  element.dataset.state = stream.state;
  element.querySelector("small").textContent = stream.problem;
  return element;
}

function showWall() {
  const words = nameKey($("#filter").value), first = $("#first").value.split(",").map(nameKey).filter(Boolean);
  const copying = copyingStreams();
  const isWanted = (s) => first.length ? first.includes(nameKey(s.label ?? "unknown")) : s.wanted;
  const rank = (s) => s.state !== "up" ? 3 : copying.has(s.name) ? 0 : isWanted(s) ? 1 : 2;
  const fitting = streams.filter((s) => nameKey(`${s.name} ${s.label ?? "unknown"} ${s.picture_correction ?? s.picture_label ?? ""} ${s.state}${isDead(s) ? " down" : ""}`).includes(words));
  const dead = fitting.filter(isDead);
  const live = fitting.filter((s) => !isDead(s)).sort((a, b) => rank(a) - rank(b));
  arrange($("#wall"), live.slice(0, shown).map(card));
  arrange($("#dead > div"), dead.slice(0, shownDead).map(deadRow));
  for (const map of [cards, rows]) for (const [name, element] of map) if (!element.isConnected) map.delete(name);
  const counts = ["up", "down", "connecting", "stopped"].map((s) => [streams.filter((x) => x.state === s).length, s]);
  $("#summary").textContent = counts.filter(([n]) => n).map((pair) => pair.join(" ")).join(" · ");
  $("#dead summary").textContent = `${dead.length.toLocaleString()} down${dead.every((s) => s.state === "stopped") ? " when last watched" : ""}`;
  $("#dead").hidden = !dead.length;
  $("#more").hidden = live.length <= shown;
  $("#more-dead").hidden = dead.length <= shownDead;
  $("#empty").hidden = streams.length > 0;
  $("#nothing").hidden = !streams.length || live.length > 0 || (words && dead.length > 0);
  $("#nothing").textContent = words ? "No stream fits this filter." : "No stream is up.";
}

async function poll() {
  const number = ++polls;
  try {
    const [response, list, matches] = await Promise.all([request("streams", { signal: AbortSignal.timeout(8000) }), get("list"), fetchMatches()]);
    const listed = await response.json();
    if (number !== polls) return;  // An action has asked again, so this answer may be from before it.
    clockAhead = Date.now() - new Date(response.headers.get("Date") ?? Date.now()) - 500;
    streams = listed;
    showMatches(matches);
    setText("#list-problem", list.problem ?? "");
    document.body.classList.remove("stale");
    setConnectionProblem("");
  } catch (error) {
    if (number !== polls) return;
    document.body.classList.add("stale");
    const isKnown = error instanceof Lost || error.status;
    setConnectionProblem(`${isKnown ? error.message : "The server does not answer."}${streams.length ? " What is shown is out of date." : ""}`.trim());
    if (!streams.length) return;
  }
  showWall();
}

// A double click counts once. A browser may not count two taps as one, so where a decision moves the
// next match under the finger, the time and the place are compared too.
let decided = null;
document.addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("button")) return;
  const { timeStamp, clientX: x, clientY: y } = event;
  const isRepeat = decided && timeStamp - decided.timeStamp < DOUBLE_MS && Math.hypot(x - decided.x, y - decided.y) < DOUBLE_PIXELS;
  if (event.detail > 1 || isRepeat) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    decided = event.target.closest("#matches, #dismissed-matches") && { timeStamp, x, y };
  }
}, { capture: true });

onMatchChange(poll);
$("#history").onclose = poll;
onLogin(poll);
$("#first").value = localStorage.first ?? "";
$("#first").oninput = () => { localStorage.first = $("#first").value; showWall(); };
$("#filter").oninput = showWall;
$("#more").onclick = () => { shown += PAGE; showWall(); };
$("#more-dead").onclick = () => { shownDead += 5 * PAGE; showWall(); };
$("#corrections").onclick = showCorrections;
$("#export").onclick = attempt(() => download("corrections.zip", "corrections.zip"));

for (;;) {
  await poll();
  await pause(POLL_MS);
}
