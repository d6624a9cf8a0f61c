// Text from streams and people goes into the page only as text nodes.
const POLL_MS = 2000, PAGE = 60;
const $ = (selector) => document.querySelector(selector);
const cards = new Map();
let streams = [], shown = PAGE, shownMatches = "", open = null, chosen = null, oldest = null;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

const button = (onclick, ...children) => Object.assign(make("button", "", ...children), { onclick });
const when = (time) => new Date(time).toLocaleString();
const answer = (row) => row.label === null ? "unknown" : `${row.label} ${Math.round(100 * row.score)}%`;

function notice(text) {
  $("#notice").textContent = text;
  $("#notice").hidden = !text;
}

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(`api/${path}`, { ...options, headers });
  $("#login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(sessionStorage.token ? "That token is wrong." : "");
  if (!response.ok) {
    const { detail } = await response.json();
    throw new Error(typeof detail === "string" ? detail : detail[0].msg);
  }
  return response;
}

const get = async (path, query) => (await request(`${path}?${new URLSearchParams(query)}`)).json();

// An <img> cannot send the token, so pictures are fetched.
async function paint(image, id) {
  if (image.dataset.id === String(id)) return;
  image.dataset.id = id;
  const blob = id && await request(`screenshots/${id}.jpg`).then((r) => r.blob(), () => null);
  if (image.dataset.id !== String(id)) return;
  if (!blob) return image.removeAttribute("src");
  const address = URL.createObjectURL(blob);
  image.src = address;
  await image.decode().catch(() => {});
  URL.revokeObjectURL(address);
}

function picture(id) {
  const image = Object.assign(make("img", ""), { alt: "" });
  paint(image, id);
  return make("div", "picture", image);
}

async function download(path, name) {
  try {
    const href = URL.createObjectURL(await (await request(path)).blob());
    Object.assign(make("a", ""), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    alert(error.message);
  }
}

function card(stream) {
  if (!cards.has(stream.name)) {
    const top = make("span", "answer", make("b", ""), make("span", "state"));
    const foot = make("span", "", make("small", ""));
    const element = button(() => showHistory(stream.name), picture(null), top, make("span", "", stream.name), foot);
    cards.set(stream.name, Object.assign(element, { className: "card" }));
  }
  const element = cards.get(stream.name);
  const time = stream.time && new Date(stream.time).toLocaleTimeString();
  const facts = [stream.reference && "reference", stream.problem, time, stream.dropped && `${stream.dropped} dropped`];
  element.dataset.state = stream.state;
  element.querySelector("b").textContent = stream.screenshot ? answer(stream) : "no picture yet";
  element.querySelector(".state").textContent = stream.state;
  element.querySelector("small").textContent = facts.filter(Boolean).join(" · ");
  paint(element.querySelector("img"), stream.screenshot);
  return element;
}

function showWall() {
  const words = $("#filter").value.toLowerCase();
  const fitting = streams.filter((s) => `${s.name} ${s.label ?? "unknown"} ${s.state}`.toLowerCase().includes(words));
  const wanted = fitting.slice(0, shown).map(card), wall = $("#wall");
  // Moving a card would take the keyboard's focus off it.
  if (wanted.length !== wall.children.length || wanted.some((c, i) => c !== wall.children[i])) {
    wall.replaceChildren(...wanted);
  }
  const counts = ["up", "down", "connecting", "stopped"].map((s) => [streams.filter((x) => x.state === s).length, s]);
  $("#summary").textContent = counts.filter(([n]) => n).map((pair) => pair.join(" ")).join(" · ");
  $("#more").hidden = fitting.length <= shown;
  $("#empty").hidden = streams.length > 0;
}

const lateness = (event) => event.delay_s === null
  ? `from ${event.reference_start_s.toFixed(1)} s into it`
  : `${Math.abs(event.delay_s).toFixed(1)} s ${event.delay_s < 0 ? "early" : "late"}`;
const evidence = (event) => button(() => download(`events/${event.id}/evidence.zip`, `match-${event.id}.zip`), "Evidence");

function showMatches(events) {
  if (shownMatches === (shownMatches = events.map((event) => event.id).join())) return;
  const side = (shot, name) => make("figure", "", picture(shot.screenshot), make("figcaption", "", name));
  $("#matches").hidden = !events.length;
  $("#matches > div").replaceChildren(...events.map((event) => make("article", "",
    side(event.pairs.at(-1).stream, event.stream),
    side(event.pairs.at(-1).reference, `copies ${event.reference}`),
    make("span", "", make("b", "match", lateness(event)), make("small", "", ` ${when(event.time)}`)),
    evidence(event))));
}

function choose(shot) {
  chosen = shot.id ?? shot.screenshot;
  paint($("#chosen img"), chosen);
  $("#correction span").textContent = `${answer(shot)} · ${when(shot.time)}`;
  $("#correction input").value = shot.correction ?? "";
  $("#saved").textContent = "";
  for (const each of $("#shots").children) each.ariaPressed = each.dataset.id === String(chosen);
}

async function showShots() {
  const shots = await get("screenshots", { stream: open, limit: 48 });
  $("#shots").replaceChildren(...shots.map((shot) => {
    const label = make("span", shot.correction ? "corrected" : "", shot.correction ?? shot.label ?? "unknown");
    const element = button(() => choose(shot), picture(shot.id), label, make("small", "", new Date(shot.time).toLocaleTimeString()));
    element.dataset.id = shot.id;
    element.ariaPressed = shot.id === chosen;
    return element;
  }));
  return shots;
}

async function addEvents() {
  const events = await get("events", { stream: open, limit: PAGE, ...(oldest && { before: oldest }) });
  for (const event of events) {
    const row = make("li", "");
    if (event.event === "label") {
      row.append(button(() => choose({ ...event, id: null }), "View"), answer(event));
    } else if (event.event === "match") {
      row.append(evidence(event), make("span", "match", `copies ${event.reference}, ${lateness(event)}`));
    } else {
      row.append(make("span", event.event, event.event === "up" ? "back" : `down: ${event.reason}`));
    }
    row.append(make("small", "", when(event.time)));
    $("#events").append(row);
    oldest = event.id;
  }
  $("#older").hidden = events.length < PAGE;
}

async function showHistory(name) {
  const stream = streams.find((each) => each.name === name);
  [open, chosen, oldest] = [name, null, null];
  $("#history h2").textContent = name;
  $("#counts").textContent = `Screenshots: ${stream.screenshots} · dropped: ${stream.dropped} · outages: ${stream.outages}`;
  $("#events").replaceChildren();
  const [shots, classes] = await Promise.all([showShots(), get("classes"), addEvents()]);
  $("#classes").replaceChildren(...classes.map((value) => new Option(value)));
  $("#correction").hidden = $("#chosen").hidden = !shots.length;
  if (shots.length) choose(shots[0]);
  if (!$("#history").open) $("#history").showModal();
}

async function poll() {
  try {
    const [found, matches] = await Promise.all([get("streams"), get("events", { event: "match", limit: 6 })]);
    streams = found;
    showWall();
    showMatches(matches);
    notice("");
  } catch (error) {
    notice(error instanceof TypeError ? "The server does not answer. What is shown is out of date." : error.message);
  }
}

$("#correction").onsubmit = async (event) => {
  event.preventDefault();
  const body = JSON.stringify({ label: $("#correction input").value });
  try {
    const { correction } = await (await request(`screenshots/${chosen}/correction`, { method: "PUT", body })).json();
    await showShots();
    $("#saved").textContent = correction ? `Saved as ${correction}.` : "It has no correction now.";
  } catch (error) {
    $("#saved").textContent = `Not saved: ${error.message}`;
  }
};
$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("#login input").value.trim();
  poll();
};
$("#filter").oninput = showWall;
$("#more").onclick = () => { shown += PAGE; showWall(); };
$("#export").onclick = () => download("corrections.zip", "corrections.zip");
$("#older").onclick = addEvents;
$("#refresh").onclick = () => showHistory(open);
$("#close").onclick = () => $("#history").close();

for (;;) {
  await poll();
  await new Promise((wake) => setTimeout(wake, POLL_MS));
}
