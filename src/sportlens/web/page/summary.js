// The summary counts the user's tags.
import { $, button, counted, groupBy, make } from "./common.js";
import { endOf, hasValue, isProposal, titleOf } from "./tags.js";

const RALLY_GAP_S = 3;

function table(head, rows) {
  const row = (cells, kind) => make("tr", "", ...cells.map((cell) => make(kind, "", cell)));
  return make("table", "", row(head, "th"), ...rows.map((cells) => row(cells, "td")));
}

function rallies(tags) {
  const found = [];
  for (const tag of tags) {
    const last = found.at(-1)?.at(-1);
    if (last?.video === tag.video && tag.start - endOf(last) <= RALLY_GAP_S) found.at(-1).push(tag);
    else found.push([tag]);
  }
  return found;
}

// `play` is given the tags behind a count that is clicked.
export function showSummary(store, play) {
  const tags = store.items.filter((item) => !isProposal(item)), parts = [];
  const countButton = (own, count = own.length) => count ? button(() => { $("#summary").close(); play(own); }, `${count}`) : "–";
  const namesOf = (field) => store.fields.get(field).filter((value) => !value.isOffered).map(({ name }) => name), players = namesOf("player");
  for (const field of store.fields.keys()) {
    if (field === "player" || !namesOf(field).length) continue;
    parts.push(table([titleOf(field), ...players, "All"], namesOf(field).map((name) => {
      const own = tags.filter((tag) => hasValue(tag, field, name));
      return [name, ...players.map((player) => countButton(own.filter((tag) => hasValue(tag, "player", player)))), countButton(own)];
    })));
  }
  if (store.state.kind !== "sports") {
    const byLength = [...groupBy(rallies(tags), (rally) => rally.length)].sort(([a], [b]) => a - b);
    parts.push(table(["Rally length", "Rallies"], byLength.map(([length, own]) => [counted(length, "hit"), countButton(own.flat(), own.length)])));
  }
  $("#counts").replaceChildren(...tags.length ? parts : ["There are no tags yet."]);
  $("#summary").showModal();
}
