// The search page. The search is kept in the address, so that Back and bookmarks work.
import { $, button, clock, counted, download, get, make, notice, onLogin, paint, picture, reporting } from "./common.js";
import { Player } from "./player.js";

const PAGE = 60, form = $("#query"), player = new Player($("video")), chosen = new Map();
const fileName = (hit) => hit.path.split(/[\\/]/).at(-1);
const span = (hit) => hit.start_s === null ? "photo" : `${clock(hit.start_s)}–${clock(hit.end_s)}`;
const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let limit = PAGE, turn = 0, isEmpty = false;

function go(changes) {
  const all = { ...wanted(), sport: form.sport.value, folder: form.folder.value, ...changes };
  const address = `${new URLSearchParams(Object.entries(all).filter(([, value]) => value))}`;
  if (address === location.hash.slice(1)) show();
  location.hash = address;
}

const view = reporting("#problem", async (hit) => {
  const isPhoto = hit.start_s === null;
  $("#viewer h2").textContent = `${fileName(hit)} · ${span(hit)}`;
  $("#where").textContent = hit.path;
  [$("video").hidden, $("#viewer .picture").hidden, $("#problem").hidden] = [isPhoto, !isPhoto, true];
  $("#viewer img").removeAttribute("src");
  delete $("#viewer img").dataset.path;
  $("#viewer").showModal();
  if (isPhoto) return paint($("#viewer img"), `photos/${hit.place[0]}.jpg`);
  await player.open(hit.place[0], Math.max(hit.start_s, hit.time_s - 2));
  if ($("#viewer").open) player.play();
});

function showSelection() {
  $("#selection").hidden = !chosen.size;
  $("#selection b").textContent = `${chosen.size} selected`;
  $("#exported").textContent = "";
}

function card(hit) {
  const key = hit.place.join("-"), box = Object.assign(make("input", ""), { type: "checkbox", checked: chosen.has(key) });
  box.onchange = () => {
    const name = wanted().words ?? hit.label ?? "unknown";
    if (box.checked) chosen.set(key, { file: hit.place[0], start_s: hit.start_s, end_s: hit.end_s, score: hit.score, name });
    else chosen.delete(key);
    showSelection();
  };
  return make("article", "",
    Object.assign(button(() => view(hit), picture(`thumbnails/${key}.jpg`)), { ariaLabel: `Play ${fileName(hit)}, ${span(hit)}` }),
    Object.assign(make("span", "", fileName(hit)), { title: hit.path }),
    make("span", "", make("small", "", `${span(hit)} · ${hit.label ?? "no sport"}`)),
    make("div", "row", make("label", "", box, " Select"), button(() => go({ words: "", like: key }), "More like this")));
}

const show = reporting("#notice", async () => {
  const query = wanted(), own = ++turn, isSearch = query.words || query.like;
  for (const name of ["words", "sport", "folder"]) form[name].value = query[name] ?? "";
  for (const each of $("#sports").children) each.ariaPressed = each.value === query.sport;
  $("#found").textContent = "Searching…";
  const hits = await get("search", { ...query, limit }).finally(() => { $("#found").textContent = ""; });
  if (own !== turn) return;
  notice("");
  $("#grid").replaceChildren(...hits.map(card));
  $("#more").hidden = hits.length < limit || limit + PAGE > 1000;
  const what = query.like ? "like that shot" : `for “${query.words}”`;
  $("#found").textContent = isEmpty ? "Nothing is indexed yet. Run “sportlens index FOLDER” with the same --store."
    : !hits.length ? `Nothing fits${isSearch ? ` ${what.replace(/^for /, "")}` : ""}${query.sport || query.folder ? " with these filters" : ""}.`
    : isSearch ? `${counted(hits.length, "result")} ${what}, the best first.` : "The clearest stretches of sport. Describe a shot to search.";
});

function amount({ seconds, photos }) {
  const time = seconds >= 3600 ? `${(seconds / 3600).toFixed(1)} h` : seconds >= 60 ? `${Math.round(seconds / 60)} min` : `${Math.ceil(seconds)} s`;
  return [seconds && time, photos && counted(photos, "photo")].filter(Boolean).join(", ");
}

const start = reporting("#notice", async () => {
  const { sports, folders } = await get("archive"), size = (each) => each.seconds || each.photos;
  const most = Math.max(...sports.map(size)), nameOf = (each) => each.label ?? "no sport", valueOf = (each) => each.label ?? "unknown";
  const shared = folders.length ? folders[0].replace(/[^\\/]*$/, "") : "";
  isEmpty = !sports.length;
  form.sport.replaceChildren(new Option("Any sport", ""), ...sports.map((each) => new Option(nameOf(each), valueOf(each))));
  form.folder.replaceChildren(new Option("Any folder", ""), ...folders.map((path) => new Option(path.replace(shared, ""), path)));
  $("#sports").replaceChildren(...sports.map((each) => {
    const bar = make("i", ""), value = valueOf(each);
    bar.style.width = `${100 * size(each) / most}%`;
    return Object.assign(button(() => go({ sport: wanted().sport === value ? "" : value }), nameOf(each), make("small", "", amount(each)), bar), { value });
  }));
  await show();
});

form.onsubmit = (event) => {
  event.preventDefault();
  go({ words: form.words.value.trim(), like: "" });
};
form.sport.onchange = form.folder.onchange = () => go({});
onhashchange = () => { limit = PAGE; scrollTo(0, 0); show(); };
$("#more").onclick = () => { limit += PAGE; show(); };
$("#close").onclick = () => $("#viewer").close();
$("#viewer").onclose = () => player.close();
$("#clear").onclick = () => {
  chosen.clear();
  for (const box of document.querySelectorAll("#grid input")) box.checked = false;
  showSelection();
};
$("#selection").onsubmit = reporting("#exported", async (event) => {
  event.preventDefault();
  const body = { hits: [...chosen.values()], form: $("#selection select").value };
  $("#exported").textContent = "Making it…";
  await download("export", `selection.${body.form}`, { method: "POST", body });
  $("#exported").textContent = "It is in your downloads.";
});
onLogin(start);
start();
