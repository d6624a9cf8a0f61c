// The search page. The search is kept in the address, so that Back and bookmarks work. Each step
// of the history also keeps how far its results were scrolled.
import { $, Lost, button, counted, get, make, notice, onLogin, paint, pause, picture, reporting, request, send } from "./common.js";
import { showArchive, showFilters } from "./search-filters.js";
import { onOwnPicture } from "./search-picture.js";
import { deselect, isSelected, locateSelection, onSelectionChange, overlapping, select } from "./search-selection.js";
import { PROBLEMS, fileName, span, view } from "./search-viewer.js";

const PAGE = 60, MOST_RESULTS = 1000, FOLLOW_MS = 2000, form = $("#query");
const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const remember = (changes) => history.replaceState({ ...history.state, ...changes }, "");
let turn = 0, cards = [], isSettled = false, scrollTimer = 0;
let version = null, isEmpty = false, isLost = false, pictureTurn = 0;

function rememberScroll() {
  clearTimeout(scrollTimer);
  if (isSettled) remember({ scroll: scrollY });
}

// Words that are typed count, whichever control starts the search.
function go(changes, thumbnail = history.state?.thumbnail) {
  const words = form.words.value.trim(), typed = words ? { words, like: "", picture: "" } : { words };
  const all = { ...wanted(), ...typed, sport: form.sport.value, folder: form.folder.value, ...changes };
  const address = `${new URLSearchParams(Object.entries(all).filter(([, value]) => value).sort())}`;
  rememberScroll();
  if (address !== location.hash.slice(1)) history.pushState(all.picture ? { thumbnail } : {}, "", `#${address}`);
  arrive();
}

// Show the step of the history that the browser is at.
function arrive() {
  const query = wanted(), thumbnail = query.picture && history.state?.thumbnail;
  clearTimeout(scrollTimer);
  [isSettled, pictureTurn] = [false, pictureTurn + 1];
  $("#viewer").close();
  form.words.value = query.words ?? "";
  showFilters(query);
  $("#sought").hidden = !thumbnail && !query.like;
  paint($("#sought"), query.like && `thumbnails/${encodeURIComponent(query.like)}.jpg`);
  if (thumbnail) $("#sought").src = thumbnail;
  search();
}

function card(hit, query) {
  const key = hit.place.join("-"), box = Object.assign(make("input", ""), { type: "checkbox" }), badge = make("small", "badge");
  box.onchange = () => box.checked ? select(hit, query.words?.replace(/\p{Cc}/gu, " ") ?? hit.label ?? "unknown") : deselect(hit);
  const element = make("article", "",
    Object.assign(button(() => view(hit), picture(`thumbnails/${key}.jpg`)), { ariaLabel: `Play ${fileName(hit)}, ${span(hit)}` }),
    badge,
    Object.assign(make("span", "", fileName(hit)), { title: hit.path }),
    make("span", "", make("small", "", `${span(hit)} · ${hit.label ?? "no sport"}`)),
    make("div", "row", make("label", "", box, "Select"), button(() => go({ words: "", picture: "", like: key }), "More like this")));

  // A tick stands for just this span. Another span of the same shot is a choice of its own.
  function update() {
    const other = overlapping(hit);
    box.checked = isSelected(hit);
    badge.textContent = PROBLEMS[hit.problem] ?? (other && !box.checked ? `You have ${span(other)} of this` : "");
  }
  update();
  return { element, update };
}

function summary(query, count) {
  const subject = query.picture ? "your picture" : query.like ? "that shot" : query.words && `“${query.words}”`;
  if (isEmpty) return "Nothing is indexed yet. Run “sportlens index FOLDER” with the same --store.";
  if (!count) return `Nothing fits${subject ? ` ${subject}` : ""}${query.sport || query.folder ? " with these filters" : ""}.`;
  if (!subject) return "The clearest stretches of sport. Describe a shot, or drop or paste a picture.";
  return `${counted(count, "result")} ${query.picture || query.like ? "like" : "for"} ${subject}, the best first.`;
}

async function search() {
  if (version === null) return;  // `follow` searches once it has read the archive.
  const query = wanted(), own = ++turn, limit = history.state?.limit ?? PAGE;
  $("#found").textContent = "Searching…";
  $("#outdated").hidden = true;
  let hits = [], note = "", failure = null;
  try {
    const response = await request(`search?${new URLSearchParams({ ...query, limit })}`);
    [hits, note] = [await response.json(), decodeURIComponent(response.headers.get("Sportlens-Note") ?? "")];
  } catch (error) {
    failure = error;
  }
  if (own !== turn) return;
  // After a failure, the results of the search before must not pass for this one's.
  const scroll = isSettled ? scrollY : history.state?.scroll ?? 0;
  cards = hits.map((hit) => card(hit, query));
  $("#grid").replaceChildren(...cards.map(({ element }) => element));
  $("#more").hidden = hits.length < limit || limit >= MOST_RESULTS;
  $("#found").textContent = failure ? "" : summary(query, hits.length);
  Object.assign($("#not-understood"), { textContent: note, hidden: !note });
  notice(failure?.message ?? "");
  scrollTo(0, scroll);
  isSettled = !failure;
  isLost ||= failure instanceof Lost;
}

// Take up what an `index` has changed. Results that are on show wait for the user to ask, since
// they would move under the pointer.
async function follow() {
  try {
    if (await get("archive/version") !== version) {
      const archive = await get("archive");
      [version, isEmpty] = [archive.version, !archive.sports.length];
      showArchive(archive, (sport) => go({ sport: wanted().sport === sport ? "" : sport }));
      showFilters(wanted());
      if (cards.length) $("#outdated").hidden = false;
      else search();
    } else if (isLost && !cards.length) {
      search();
    }
    await locateSelection();
    if (isLost) notice("");
    isLost = false;
  } catch (error) {
    isLost = true;
    notice(error.message);
  }
}

async function keepFollowing() {
  for (let isFirst = true; ; isFirst = false) {
    const started = performance.now();
    if (isFirst || !document.hidden) await follow();
    // A large archive takes a while to read, and must leave the machine to a running `index`.
    await pause(Math.min(Math.max(FOLLOW_MS, 5 * (performance.now() - started)), 10 * FOLLOW_MS));
  }
}

onOwnPicture(reporting("#notice", async (file) => {
  const body = new FormData(), own = ++pictureTurn, before = $("#found").textContent, looking = `Looking at ${file.name}…`;
  body.append("file", file);
  $("#found").textContent = looking;
  const answer = await send("POST", "pictures", body).finally(() => {
    if ($("#found").textContent === looking) $("#found").textContent = before;
  });
  if (own === pictureTurn) go({ words: "", like: "", picture: answer.picture }, answer.thumbnail);
}));
form.onsubmit = (event) => {
  event.preventDefault();
  go({ like: "", picture: "" });
};
form.sport.onchange = form.folder.onchange = () => go({});
$("#outdated").onclick = search;
$("#more").onclick = () => {
  remember({ limit: Math.min((history.state?.limit ?? PAGE) + PAGE, MOST_RESULTS) });
  search();
};
// The second half of a double click would land on whatever the first has brought there.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button, label")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
history.scrollRestoration = "manual";  // The browser would scroll before the results are there.
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(rememberScroll, 100);
});
addEventListener("pagehide", rememberScroll);
addEventListener("popstate", arrive);
onSelectionChange(() => cards.forEach(({ update }) => update()));
onLogin(follow);
arrive();
keepFollowing();
