// The selection is a list of spans and photos, which the browser keeps. An export has just those
// that the list shows and has not struck out, in its order.
import { $, arrange, button, clock, counted, download, make, paint, pause, reporting, send, setText } from "./common.js";
import { PROBLEMS, exactClock, fileName, isPhoto, span, view } from "./search-viewer.js";

const STORED = "search selection, version 1", PHOTO_S = 3, SHORTEST_S = 0.1, EXPORT_REST_MS = 1000;
const form = $("#selection"), rows = new Map();
let items = stored(), earlier = [], isExporting = false, whenChanged = () => {};

const isSame = (a, b) => a.digest === b.digest && a.start_s === b.start_s && a.end_s === b.end_s;
const overlaps = (a, b) => a.digest === b.digest && a.start_s < b.end_s && b.start_s < a.end_s;
// A table needs no footage, so it may list a file whose drive is not mounted.
const isLeftOut = (item) => Boolean(item.problem) && !(item.problem === "missing" && form.kind.value === "csv");
const exportable = () => items.filter((item) => !isLeftOut(item));
const say = (text) => setText("#exported", text);

export const isSelected = (hit) => items.some((item) => isSame(item, hit));
export const overlapping = (hit) => items.find((item) => !isSame(item, hit) && overlaps(item, hit));
export const onSelectionChange = (action) => { whenChanged = action; };

function stored() {
  return JSON.parse(localStorage.getItem(STORED)) ?? [];
}

function keep(next) {
  items = next;
  try {
    localStorage.setItem(STORED, JSON.stringify(items));
  } catch {
    say("The browser has no room to keep this selection. Export it before you leave.");
  }
  show();
}

function change(next) {
  earlier.push(items);
  say("");
  keep(next);
}

export function select(hit, name) {
  change([...items, { ...hit, name, id: `${Date.now()} ${Math.random()}` }]);
  $("#chosen").scrollTop = $("#chosen").scrollHeight;
}

export const deselect = (hit) => change(items.filter((item) => !isSame(item, hit)));

// Ask the server where the selected files are now, and whether they are as they were indexed.
export async function locateSelection() {
  if (!items.length) return;
  const asked = items, answers = await send("POST", "selection", asked.map(({ digest, path }) => ({ digest, path })));
  const found = new Map(asked.map((item, n) => [item.id, answers[n]]));
  const next = items.map((item) => {
    const { file = item.place[0], ...rest } = found.get(item.id) ?? {};
    return { ...item, ...rest, place: [file, item.place[1]] };
  });
  if (JSON.stringify(next) !== JSON.stringify(items)) keep(next);
}

// Read a time such as 75, 1:15.5 or 0:01:15,5.
function secondsIn(text) {
  const time = text.normalize("NFKC").trim().replace(",", ".");
  if (!/^(\d+:([0-5]?\d:)?(?=[0-5]?\d(\.|$)))?\d+(\.\d*)?$/.test(time)) return NaN;
  return Number(time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0).toFixed(3));
}

// Give whether the time was taken. A wrong one is explained, and the field shows the old one again.
function retime(id, edge, input) {
  const item = items.find((each) => each.id === id), seconds = secondsIn(input.value), next = { ...item, [edge]: seconds };
  if (!item || seconds === item[edge]) return true;
  const mistake = Number.isNaN(seconds) ? `“${input.value}” is no time. Write it like 1:15.5.`
    : seconds > item.duration_s ? `${fileName(item)} ends at ${exactClock(item.duration_s)}.`
    : next.end_s - next.start_s < SHORTEST_S - 1e-6 ? "The end must come after the start." : "";
  if (mistake) say(mistake);
  else change(items.map((each) => each === item ? next : each));
  input.value = exactClock(mistake ? item[edge] : seconds);
  return !mistake;
}

function move(id, by) {
  const from = items.findIndex((item) => item.id === id), next = [...items];
  next.splice(from + by, 0, ...next.splice(from, 1));
  change(next);
}

// A row is made once and then updated, so that a field keeps the focus and what is being typed.
function makeRow(id, hasTimes) {
  const control = (label, sign, action) => Object.assign(button(action, sign), { ariaLabel: label, title: label });
  const fields = Object.entries(hasTimes ? { start_s: "Start", end_s: "End" } : {}).map(([edge, ariaLabel]) => {
    const input = Object.assign(make("input", ""), { ariaLabel, autocomplete: "off", enterKeyHint: "done" });
    input.onchange = () => { if (!retime(id, edge, input)) holdExport(); };
    input.onkeydown = ({ key }) => { if (key === "Enter") input.blur(); };
    return { edge, input };
  });
  const image = Object.assign(make("img", ""), { alt: "" }), name = make("span", "name"), remark = make("small", "");
  const play = button(() => view(items.find((item) => item.id === id), true), make("div", "picture", image));
  const up = control("Move up", "↑", () => move(id, -1)), down = control("Move down", "↓", () => move(id, 1));
  const remove = control("Remove", "✕", () => change(items.filter((item) => item.id !== id)));
  const times = hasTimes ? [fields[0].input, "–", fields[1].input] : [`A photo, shown for ${PHOTO_S} s`];
  const element = make("li", "", play, name, make("div", "row", up, down, remove), make("div", "row times", ...times), remark);

  function update(item, place) {
    const twin = items.findIndex((other) => other !== item && (overlaps(other, item) || isSame(other, item)));
    name.textContent = `${place + 1}. ${fileName(item)}`;
    name.title = item.path;
    play.ariaLabel = `Preview ${fileName(item)}, ${span(item)}`;
    paint(image, item.problem === "unindexed" ? null : `thumbnails/${item.place.join("-")}.jpg`);
    for (const { edge, input } of fields) {
      if (input.defaultValue !== exactClock(item[edge])) input.value = input.defaultValue = exactClock(item[edge]);
    }
    [up.disabled, down.disabled] = [place === 0, place === items.length - 1];
    element.className = isLeftOut(item) ? "left-out" : "";
    remark.textContent = item.problem ? `${isLeftOut(item) ? "Left out. " : ""}${PROBLEMS[item.problem]}`
      : twin >= 0 ? `It overlaps number ${twin + 1}, and both are exported.` : "";
  }
  return { element, update };
}

function show() {
  for (const id of rows.keys()) if (!items.some((item) => item.id === id)) rows.delete(id);
  arrange($("#chosen"), items.map((item, place) => {
    if (!rows.has(item.id)) rows.set(item.id, makeRow(item.id, !isPhoto(item)));
    rows.get(item.id).update(item, place);
    return rows.get(item.id).element;
  }));
  const usable = exportable(), leftOut = items.length - usable.length;
  const length_s = usable.reduce((sum, item) => sum + (isPhoto(item) ? PHOTO_S : item.end_s - item.start_s), 0);
  setText("#selection b", `${items.length} selected${leftOut ? `, ${leftOut} left out` : ""} · ${clock(length_s)}`);
  form.hidden = !items.length && !earlier.length;
  $("#undo").disabled = !earlier.length;
  $("#clear").disabled = !items.length;
  $("#export").disabled = isExporting || !usable.length;
  whenChanged();
}

function unfold(isOpen) {
  form.classList.toggle("unfolded", isOpen);
  Object.assign($("#unfold"), { ariaExpanded: isOpen, textContent: isOpen ? "Done" : "Edit" });
}

// The button rests until the work is done, and for a moment at least. So a second click makes no
// second file, and a click that leaves a field with a wrong time exports nothing.
async function holdExport(work) {
  if (isExporting) return;
  isExporting = true;
  show();
  await Promise.all([work?.(), pause(EXPORT_REST_MS)]);
  isExporting = false;
  show();
}

const exportShown = reporting("#exported", async () => {
  const contents = () => JSON.stringify(exportable().map(({ id, start_s, end_s }) => [id, start_s, end_s]));
  const shown = contents(), kind = form.kind.value;
  say("Checking the files…");
  await locateSelection();
  if (contents() !== shown) {
    unfold(true);
    return say("The list has just changed, so nothing was exported. Check it, and export again.");
  }
  const hits = exportable().map(({ place, start_s, end_s, score, name }) => ({ file: place[0], start_s, end_s, score, name }));
  say("Making it…");
  await download("export", `selection.${kind}`, { method: "POST", body: { hits, form: kind } });
  say(`selection.${kind} is in your downloads, with ${counted(hits.length, "shot")}.`);
});

$("#export").onclick = () => holdExport(exportShown);
$("#unfold").onclick = () => unfold(!form.classList.contains("unfolded"));
$("#clear").onclick = () => change([]);
$("#undo").onclick = () => {
  say("");
  keep(earlier.pop());
};
form.onsubmit = (event) => event.preventDefault();
form.kind.onchange = () => {
  say("");
  show();
};
// All tabs share the selection. An undo here must not take back what another has done.
addEventListener("storage", ({ key }) => {
  if (key !== STORED) return;
  [items, earlier] = [stored(), []];
  show();
});
show();
