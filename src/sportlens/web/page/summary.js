// The summary counts the user's tags, and the export turns a choice of them into a file.
import { $, button, counted, download, make, nameKey, reporting } from "./common.js";

const RALLY_GAP_S = 3;
const valueOf = (tag, field) => nameKey(tag.values[field] ?? "");

function countButton(tags, play) {
  return tags.length ? button(() => { $("#summary").close(); play(tags); }, `${tags.length}`) : "–";
}

function table(head, rows) {
  const row = (cells, kind) => make("tr", "", ...cells.map((cell) => make(kind, "", cell)));
  return make("table", "", row(head, "th"), ...rows.map((cells) => row(cells, "td")));
}

function rallies(tags) {
  const found = [];
  for (const tag of tags) {
    const last = found.at(-1)?.at(-1);
    if (last?.video === tag.video && tag.start - (last.end ?? last.start) <= RALLY_GAP_S) found.at(-1).push(tag);
    else found.push([tag]);
  }
  return found;
}

// `tags` are in the order of time.
export function showSummary(tags, ledger, play) {
  const players = ledger.fields.get("player").map(({ name }) => name), parts = [];
  for (const [field, values] of ledger.fields) {
    if (field === "player" || !values.length) continue;
    parts.push(table([field === "label" ? "Class" : field, ...players, "All"], values.map(({ name }) => {
      const own = tags.filter((tag) => valueOf(tag, field) === nameKey(name));
      const byPlayer = players.map((player) => own.filter((tag) => valueOf(tag, "player") === nameKey(player)));
      return [name, ...[...byPlayer, own].map((each) => countButton(each, play))];
    })));
  }
  if (ledger.kind !== "sports") {
    const byLength = [...Map.groupBy(rallies(tags), (rally) => rally.length)].sort(([a], [b]) => a - b);
    parts.push(table(["Rally length", "Rallies"], byLength.map(([length, own]) =>
      [counted(length, "hit"), button(() => { $("#summary").close(); play(own.flat()); }, `${own.length}`)])));
  }
  $("#counts").replaceChildren(...tags.length ? parts : ["There are no tags yet."]);
  $("#summary").showModal();
}

// `items` has the tags and the proposals, in the order of time.
export function showExport(items, ledger) {
  const form = $("#exporting"), choices = [...ledger.fields].filter(([, values]) => values.length).map(([field, values]) => {
    const list = make("select", "", new Option("any", ""), ...values.map(({ name }) => new Option(name, nameKey(name))));
    return { field, list, element: make("label", "", `${field === "label" ? "Class" : field} `, list) };
  });
  const chosen = () => items.filter((item) => choices.every(({ field, list }) => !list.value || list.value === valueOf(item, field))
    && (typeof item.score !== "number" || (form.proposals.checked && 100 * item.score >= form.least.value)));
  $("#choices").replaceChildren(...choices.map(({ element }) => element));
  form.oninput = () => { $("#exported").textContent = `${counted(chosen().length, "tag")} chosen.`; };
  form.onsubmit = reporting("#exported", async (event) => {
    event.preventDefault();
    const body = { tags: chosen(), form: form.kind.value, pad: Number(form.pad.value), no_dead_time: form.rallies.checked };
    $("#exported").textContent = "Making it. A reel takes up to half as long as it plays.";
    await download("export", `${document.title.replace(/\.\w+ ·.*/, "")}-reel.${body.form}`, { method: "POST", body });
    $("#exported").textContent = "It is in your downloads.";
  });
  form.oninput();
  $("#export").showModal();
}
