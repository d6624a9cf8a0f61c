// The wall: copies first, then the streams with a wanted label, and the dead links folded away.
import { $, Lost, arrange, button, download, get, make, nameKey, notice, onLogin, paint, pause, picture, reporting, request, send } from "./common.js";
import { answer, evidence, lateness, shotPath, showCorrections, showHistory, when } from "./history.js";

const POLL_MS = 2000, PAGE = 60, MATCHES = 6;
const cards = new Map(), rows = new Map(), articles = new Map();
let streams = [], matches = [], shown = PAGE, shownDead = PAGE, clockAhead = 0;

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
  if (image.dataset.path !== (path ?? "")) paint(image, path).then(() => {
    if (image.dataset.path !== (path ?? "")) return;
    const own = { label: stream.picture_label, score: stream.picture_score };
    element.querySelector("b").textContent = stream.time ? answer(own) : "no picture yet";
  });
  return element;
}

function deadRow(stream) {
  const element = kept(rows, stream.name, () => button(() => showHistory(stream.name), make("span", "", stream.name), make("small", "down")));
  element.dataset.state = stream.state;
  element.querySelector("small").textContent = stream.problem;
  return element;
}

function showWall() {
  const words = nameKey($("#filter").value), first = $("#first").value.split(",").map(nameKey).filter(Boolean);
  const copying = new Set(matches.map((event) => event.stream));
  const isWanted = (s) => first.length ? first.includes(nameKey(s.label ?? "unknown")) : s.wanted;
  const rank = (s) => s.state !== "up" ? 3 : copying.has(s.name) ? 0 : isWanted(s) ? 1 : 2;
  const fitting = streams.filter((s) => nameKey(`${s.name} ${s.label ?? "unknown"} ${s.picture_label ?? ""} ${s.state}`).includes(words));
  const dead = fitting.filter((s) => s.state === "down");
  const live = fitting.filter((s) => s.state !== "down").sort((a, b) => rank(a) - rank(b));
  arrange($("#wall"), live.slice(0, shown).map(card));
  arrange($("#dead > div"), dead.slice(0, shownDead).map(deadRow));
  for (const map of [cards, rows]) for (const [name, element] of map) if (!element.isConnected) map.delete(name);
  const counts = ["up", "down", "connecting", "stopped"].map((s) => [streams.filter((x) => x.state === s).length, s]);
  $("#summary").textContent = counts.filter(([n]) => n).map((pair) => pair.join(" ")).join(" · ");
  $("#dead summary").textContent = `${dead.length.toLocaleString()} down`;
  $("#dead").hidden = !dead.length;
  $("#more").hidden = live.length <= shown;
  $("#more-dead").hidden = dead.length <= shownDead;
  $("#empty").hidden = streams.length > 0;
  $("#nothing").hidden = !streams.length || live.length > 0 || (words && dead.length > 0);
  $("#nothing").textContent = words ? "No stream fits this filter." : "No stream is up.";
}

const dismiss = reporting("#notice", async (event, dismissed) => {
  await send("PUT", `events/${event.id}/dismissed`, { dismissed });
  $("#dismissed").replaceChildren(...dismissed ? [`Dismissed the copy on ${event.stream}. `, button(() => dismiss(event, false), "Undo")] : []);
  await poll();
});

function article(event) {
  const side = (shot, name) => make("figure", "", picture(shotPath(shot?.screenshot)), make("figcaption", "", name));
  return kept(articles, event.id, () => make("article", "",
    side(event.pairs.at(-1)?.stream, event.stream),
    side(event.pairs.at(-1)?.reference, `copies ${event.reference}`),
    make("span", "", make("b", "match", lateness(event)), make("small", "", ` ${when(event.time)}`)),
    make("span", "actions", evidence(event, "#notice"), button(() => dismiss(event, true), "Dismiss"))));
}

function showMatches() {
  $("#matches").hidden = !matches.length;
  $("#matches h2").textContent = `Copies found${matches.length > MATCHES ? `: the latest ${MATCHES} of ${matches.length}` : ""}`;
  arrange($("#matches > div"), matches.slice(0, MATCHES).map(article));
  for (const [id, element] of articles) if (!element.isConnected) articles.delete(id);
}

async function poll() {
  const wasStale = document.body.classList.contains("stale");
  try {
    const [response, found] = await Promise.all([request("streams", { signal: AbortSignal.timeout(8000) }), get("matches", { limit: 1000 })]);
    clockAhead = Date.now() - new Date(response.headers.get("Date") ?? Date.now()) - 500;
    [streams, matches] = [await response.json(), found];
    document.body.classList.remove("stale");
    if (wasStale) notice("");
  } catch (error) {
    document.body.classList.add("stale");
    const isKnown = error instanceof Lost || error.status;
    notice(`${isKnown ? error.message : "The server does not answer."}${streams.length ? " What is shown is out of date." : ""}`.trim());
    if (!streams.length) return;
  }
  showWall();
  showMatches();
}

onLogin(poll);
$("#first").value = localStorage.first ?? "";
$("#first").oninput = () => { localStorage.first = $("#first").value; showWall(); };
$("#filter").oninput = showWall;
$("#more").onclick = () => { shown += PAGE; showWall(); };
$("#more-dead").onclick = () => { shownDead += 5 * PAGE; showWall(); };
$("#corrections").onclick = showCorrections;
$("#export").onclick = reporting("#notice", () => download("corrections.zip", "corrections.zip"));

for (;;) {
  await poll();
  await pause(POLL_MS);
}
