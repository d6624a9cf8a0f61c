// The wall's copies: the open matches as pairs of pictures, and the dismissed ones folded away.
import { $, arrange, button, get, make, picture, send } from "./common.js";
import { evidence, lateness, shotPath, when } from "./history.js";
import { attempt } from "./wall-notice.js";

const PAGE = 6, MOST = 1000;
let open = [], dismissed = [], elements = new Map(), shown = PAGE, shownDismissed = PAGE, latest = null, onChange;

export const copyingStreams = () => new Set(open.map((event) => event.stream));
export const onMatchChange = (then) => { onChange = then; };
export const fetchMatches = () => Promise.all([false, true].map((dismissed) =>
  get("matches", { dismissed, limit: dismissed ? Math.min(shownDismissed + 1, MOST) : MOST })));

const setDismissed = attempt(async (event, isDismissed) => {
  await send("PUT", `events/${event.id}/dismissed`, { dismissed: isDismissed });
  latest = isDismissed ? event : null;
  await onChange();
});

const facts = (event) => [make("b", "match", lateness(event)), make("small", "", ` ${when(event.time)}`)];
const actions = (event, isOpen) =>
  make("span", "actions", evidence(event, attempt), button(() => setDismissed(event, isOpen), isOpen ? "Dismiss" : "Restore"));

function article(event) {
  const side = (shot, name) => make("figure", "", picture(shotPath(shot?.screenshot)), make("figcaption", "", name));
  const pair = event.pairs.at(-1);
  return make("article", "", side(pair?.stream, event.stream), side(pair?.reference, `copies ${event.reference}`),
    make("span", "", ...facts(event)), actions(event, true));
}

const row = (event) => make("li", "", make("span", "", `${event.stream} copies ${event.reference}, `, ...facts(event)), actions(event, false));
const undo = (event) => make("span", "", `Dismissed the copy on ${event.stream}. `, button(() => setDismissed(event, false), "Undo"));

export function showMatches(fetched = [open, dismissed]) {
  [open, dismissed] = fetched;
  // Elements are reused, so that pictures are fetched once and a button keeps the focus.
  const earlier = elements;
  elements = new Map();
  const reused = (create) => (event) => {
    const key = `${create.name} ${event.id}`;
    return elements.set(key, earlier.get(key) ?? create(event)).get(key);
  };
  if (open.some((event) => event.id === latest?.id)) latest = null;  // Someone else has restored it.
  arrange($("#matches > div"), open.slice(0, shown).map(reused(article)));
  arrange($("#dismissed-matches ul"), dismissed.slice(0, shownDismissed).map(reused(row)));
  arrange($("#dismissed"), latest ? [reused(undo)(latest)] : []);
  $("#matches").hidden = !open.length;
  $("#matches h2").textContent = `Copies found${open.length > shown ? `: the latest ${shown} of ${open.length}` : ""}`;
  $("#more-matches").hidden = open.length <= shown;
  $("#dismissed-matches").hidden = !dismissed.length;
  $("#more-dismissed").hidden = dismissed.length <= shownDismissed;
}

$("#more-matches").onclick = () => { shown += 2 * PAGE; showMatches(); };
$("#more-dismissed").onclick = () => { shownDismissed += 10 * PAGE; onChange(); };
