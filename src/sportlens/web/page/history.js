// The dialog that shows one stream's history, or every correction, and corrects a screenshot.
import { $, button, counted, download, get, make, nameKey, paint, percent, picture, send } from "./common.js";
import { attempt } from "./wall-notice.js";

const PAGE = 60, OF_MATCH = 2;
let open = null, chosen = null, oldest = null, known = new Map();  // `open` is null for the corrections.

export const when = (time) => new Date(time).toLocaleString();
export const answer = (row) => row.label === null ? "unknown" : `${row.label} ${percent(row.score)}`;
export const shotPath = (id) => id ? `screenshots/${id}.jpg` : null;
export const lateness = (event) => event.delay_s === null
  ? `from ${event.reference_start_s.toFixed(1)} s into it`
  : `${Math.abs(event.delay_s).toFixed(1)} s ${event.delay_s < 0 ? "early" : "late"}`;
export const evidence = (event, wrap) =>
  button(wrap(() => download(`events/${event.id}/evidence.zip`, `match-${event.id}.zip`)), "Evidence");

function say(...parts) {
  $("#saved").replaceChildren(...parts);
}

// A failure has its own line, so that it does not take the place of an Undo. The next action clears it.
const inDialog = (act) => async (...given) => {
  $("#failed").textContent = "";
  try {
    await act(...given);
  } catch (error) {
    $("#failed").textContent = error.message;
    $("#failed").scrollIntoView({ block: "nearest" });
  }
};

function show(shot) {
  chosen = shot;
  paint($("#chosen img"), shotPath(shot.id));
  const said = shot.evidence === OF_MATCH ? "evidence of a copy" : answer(shot);
  $("#correction span").textContent = `${open === null ? `${shot.stream} · ` : ""}${said} · ${when(shot.time)}`;
  $("#correction input").value = shot.correction ?? "";
  $("#remove").hidden = !shot.correction;
  $("#correction").hidden = $("#chosen").hidden = false;
  for (const each of $("#shots").children) each.ariaPressed = each.dataset.id === String(shot.id);
}

// The screenshot is asked for anew, since an event or an old list does not know its correction.
const choose = inDialog(async (id) => {
  $("#chosen").scrollIntoView({ block: "nearest" });
  show(await get(`screenshots/${id}`));
  say();
});

async function showShots() {
  const [corrected, classes] = await Promise.all([get("corrections"), get("classes")]);
  known = new Map([...corrected.map((shot) => shot.correction), ...classes, "unknown"].map((name) => [nameKey(name), name]));
  $("#classes").replaceChildren(...[...known.values()].map((value) => new Option(value)));
  const recent = open === null ? [] : await get("screenshots", { stream: open, limit: 48 });
  const older = corrected.filter((shot) => (open ?? shot.stream) === shot.stream && !recent.some(({ id }) => id === shot.id));
  const shots = [...recent, ...older];
  $("#shots").replaceChildren(...shots.map((shot) => {
    const label = make("span", shot.correction ? "corrected" : "", shot.correction ?? shot.label ?? "unknown");
    const element = button(() => choose(shot.id), picture(shotPath(shot.id)), label, make("small", "", new Date(shot.time).toLocaleTimeString()));
    element.dataset.id = shot.id;
    element.ariaPressed = shot.id === chosen?.id;
    return element;
  }));
  $("#no-shots").hidden = shots.length > 0;
  $("#no-shots").textContent = open === null ? "No screenshot has been corrected yet. Click a stream to correct one." : "It has no screenshots.";
  return shots;
}

function eventRow(event) {
  const row = make("li", "");
  if (event.event === "label") {
    row.append(...event.screenshot ? [button(() => choose(event.screenshot), "View")] : [], answer(event));
  } else if (event.event === "match") {
    row.append(evidence(event, inDialog), make("span", "match", `copies ${event.reference}, ${lateness(event)}`));
  } else {
    const text = event.event === "up" ? "back" : `${event.flapping ? "keeps dropping out" : "down"}: ${event.reason}`;
    row.append(make("span", event.event, text));
  }
  row.append(make("small", "", when(event.time)));
  return row;
}

async function addEvents() {
  const events = await get("events", { stream: open, limit: PAGE, ...(oldest && { before: oldest }) });
  $("#events")[oldest ? "append" : "replaceChildren"](...events.map(eventRow));
  if (!$("#events").children.length) $("#events").append(make("li", "", "Nothing has happened yet."));
  oldest = events.at(-1)?.id ?? oldest;
  $("#older").hidden = events.length < PAGE;
}

// It leaves the chosen screenshot and the typed text alone.
async function refresh() {
  oldest = null;
  const [shots, streams] = await Promise.all([showShots(), open !== null && get("streams"), open !== null && addEvents()]);
  const stream = streams && streams.find((each) => each.name === open);
  $("#counts").textContent = stream ? `${counted(stream.screenshots, "screenshot")} · ${stream.dropped} dropped · ${counted(stream.outages, "outage")}` : "";
  $("#problem").textContent = stream?.problem ? `Down: ${stream.problem}` : "";
  if (!chosen && shots.length) show(shots[0]);
}

export const showHistory = attempt(async (name) => {
  [open, chosen] = [name, null];
  $("#history h2").textContent = name ?? "Corrections";
  $("#correction").hidden = $("#chosen").hidden = true;
  $("#log").hidden = name === null;
  $("#failed").textContent = "";
  say();
  await refresh();
  $("#history").showModal();
});
export const showCorrections = () => showHistory(null);

const save = inDialog(async (shot, label, isUndo) => {
  const saved = await send("PUT", `screenshots/${shot.id}/correction`, { label });
  show(saved);
  const isChange = saved.correction !== shot.correction;
  const undo = isChange && !isUndo ? [button(() => save(saved, shot.correction, true), "Undo")] : [];
  // Saving the same label again leaves the Undo of the first time in place.
  if (isChange || !$("#saved .undoable")) {
    say(make("span", undo.length ? "undoable" : "", saved.correction ? `Saved as ${saved.correction}. ` : "It has no correction now. ", ...undo));
  }
  await showShots();
});

$("#correction").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("#correction input").value.trim(), shot = chosen;
  if (!typed || known.has(nameKey(typed))) return save(shot, known.get(nameKey(typed)) ?? null);
  say(`“${typed}” is not a class yet. Is it spelt right? `, button(() => save(shot, typed), "Add it as a new class"));
};
$("#remove").onclick = () => save(chosen, null);
$("#older").onclick = inDialog(addEvents);
$("#refresh").onclick = inDialog(refresh);
$("#close").onclick = () => $("#history").close();
