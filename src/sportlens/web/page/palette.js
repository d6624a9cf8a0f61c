// The buttons of the classes, the players and the other values. They move only when one is added or removed.
import { $, button, clock, make, nameKey } from "./common.js";
import { hasValue, titleOf, valueOf } from "./tags.js";

const COLOURS = ["#6cb6ff", "#ffb454", "#6fdc9a", "#ff8aa0", "#c7a2ff", "#5fe0dc", "#e6dc6b", "#f59cf0"];

export class Palette {
  #page; #built = ""; #buttons = []; #colours = new Map();

  constructor(page) { this.#page = page; }

  colourOf(item) {
    const label = valueOf(item, "label");
    if (!this.#colours.has(label)) this.#colours.set(label, this.#colours.get(nameKey(label)) ?? "#9fadbb");
    return this.#colours.get(label);
  }

  show() {
    const { store, marker: { item } } = this.#page;
    const wanted = JSON.stringify([...store.fields].map(([field, values]) => [field, values.map(({ name, key }) => [name, key])]));
    if (wanted !== this.#built) this.#build();
    this.#built = wanted;
    for (const element of this.#buttons) {
      const { field, name } = element.choice;
      element.ariaPressed = Boolean(item && name) && hasValue(item, field, name);
      element.classList.toggle("idle", field !== "label" && !item);
    }
  }

  // This follows the playhead, so it is shown more often than the rest.
  showClassAction() {
    const { tagger, player, playlist, marker } = this.#page, time = clock(player.about ? player.frameTime : player.now, 2);
    const actions = { change: "changes the marked tag", add: `adds a tag at ${time}`, start: `starts a span at ${time}`, end: `ends the span at ${time}` };
    $("#class-action").textContent = `A class ${playlist.isBetweenHits ? "goes back to the last hit" : marker.isPickedUp ? "waits until the tag is put down" : actions[tagger.classAction]}`;
  }

  #build() {
    const { store, commands, names } = this.#page;
    this.#colours = new Map(store.fields.get("label").map(({ name }, index) => [nameKey(name), COLOURS[index % COLOURS.length]]));
    this.#buttons = [];
    const choice = (value, ...content) => {
      this.#buttons.push(Object.assign(button(() => commands.give(value), ...content), { choice: value }));
      return this.#buttons.at(-1);
    };
    $("#fields").replaceChildren(...[...store.fields].map(([field, values]) => {
      const own = values.map((value) => choice(value, make("kbd", "", value.key ?? ""), value.name));
      if (field === "label") own.forEach((element, index) => { element.style.borderLeft = `4px solid ${COLOURS[index % COLOURS.length]}`; });
      else if (own.length) own.push(Object.assign(choice({ field, name: "" }, make("span", "dim", "none")), { ariaLabel: `No ${field}` }));
      const add = button(() => names.askForValues(field), field === "label" && !own.length ? "Add your classes…" : "+");
      if (own.length || field !== "label") add.ariaLabel = `Add to ${field}`;
      else add.className = "main";
      return make("div", "field", make("small", "", titleOf(field)), make("div", "row", ...own, add));
    }));
  }
}
