// The summary shows the server's count of the user's tags, which is also that of the report.
import { $, button, get, make } from "./common.js";

// `play` is given the tags behind a count that is clicked.
export async function showSummary(store, play) {
  await store.whenSaved();
  const { sentences, tables } = await get("summary");
  const countButton = ({ count, ids }) => count ? button(() => {
    $("#summary").close();
    play(ids.map((id) => store.find(id)).filter(Boolean));
  }, `${count}`) : "–";
  const row = (kind, className, cells) => make("tr", className, ...cells.map((cell) => make(kind, "", cell)));
  $("#counts").replaceChildren(make("p", "", sentences.join(" ")), ...tables.map(({ head, rows }) => make("table", "",
    row("th", "", head), ...rows.map(({ name, is_part, cells }) => row("td", is_part ? "part" : "", [name, ...cells.map(countButton)])))));
  $("#summary").showModal();
}
