// Shows the index's sports and folders, in the two menus and as the hours of each sport.
import { $, button, counted, make } from "./common.js";

const form = $("#query");
const nameOf = (sport) => sport.label ?? "no sport", valueOf = (sport) => sport.label ?? "unknown";
const sizeOf = (sport) => sport.seconds || sport.photos;

function amount({ seconds, photos }) {
  const time = seconds >= 3600 ? `${(seconds / 3600).toFixed(1)} h` : seconds >= 60 ? `${Math.round(seconds / 60)} min` : `${Math.ceil(seconds)} s`;
  return [seconds && time, photos && counted(photos, "photo")].filter(Boolean).join(", ");
}

// Filling a menu closes it, so one that has these choices already is left alone.
function fill(menu, choices) {
  if (menu.dataset.choices === JSON.stringify(choices)) return;
  menu.dataset.choices = JSON.stringify(choices);
  menu.replaceChildren();
  for (const choice of choices) menu.append(new Option(...choice));
}

export function showArchive({ sports, folders }, onSport) {
  const most = Math.max(...sports.map(sizeOf));
  // The first folder is an uppermost one, so the folder above it holds them all.
  const shared = folders[0]?.replace(/[^\\/]*$/, "") ?? "";
  fill(form.sport, [["Any sport", ""], ...sports.map((sport) => [nameOf(sport), valueOf(sport)])]);
  fill(form.folder, [["Any folder", ""], ...folders.map((path) => [path.startsWith(shared) ? path.slice(shared.length) : path, path])]);
  $("#sports").replaceChildren(...sports.map((sport) => {
    const bar = make("i", ""), value = valueOf(sport);
    bar.style.width = `${100 * sizeOf(sport) / most}%`;
    return Object.assign(button(() => onSport(value), nameOf(sport), make("small", "", amount(sport)), bar), { value });
  }));
}

export function showFilters(query) {
  for (const name of ["sport", "folder"]) {
    const menu = form[name], value = query[name] ?? "";
    // An address may name one that the index lacks. The menu must show that it still applies.
    if (![...menu.options].some((option) => option.value === value)) menu.append(new Option(value, value));
    menu.value = value;
  }
  for (const each of $("#sports").children) each.ariaPressed = each.value === query.sport;
}
