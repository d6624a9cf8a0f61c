// The dialogs in which classes, players and tags are added, renamed and removed.
import { $, button, counted, groupBy, make, nameKey } from "./common.js";
import { isSameValue } from "./preview.js";
import { titleOf, valueOf } from "./tags.js";

export class Names {
  #page; #shown = "";

  constructor(page) {
    this.#page = page;
    $("#naming form").onsubmit = () => page.commands.perform(() => this.#addValues());
    $("#sports").append(...page.about.sports.map((name) => new Option(name)));
  }

  // With no field, it asks for a new tag's name too.
  askForValues(field) {
    const form = $("#naming form"), { store } = this.#page;
    // What was refused is still there to be mended.
    if (field || !store.refusal) form.reset();
    if (field) form.column.value = field;
    form.column.required = !field;
    $("#column").hidden = Boolean(field);
    $("#naming h2").textContent = field === "label" ? "New classes" : field === "player" ? "New players" : field ? `More of ${field}` : "A new tag";
    form.names.placeholder = field === "label" ? "forehand, backhand" : field === "player" ? "Anna, Ben" : field ? "" : "serve, smash, drop";
    form.names.setAttribute("list", store.state.kind === "sports" && field === "label" ? "sports" : "");
    $("#naming").showModal();
  }

  #addValues() {
    const { store } = this.#page, { column, names } = $("#naming form"), { fields, columns, values } = store.state;
    const typed = column.value.trim(), isTyped = (name) => nameKey(name) === nameKey(typed);
    const heading = fields.some(isTyped) ? null : columns.find(isTyped), field = fields.find(isTyped) ?? heading ?? typed;
    const add_values = names.value.split(",").map((name) => [field, name.trim()])
      .filter((pair) => pair[1] && !values.some((other) => isSameValue(pair, other)));
    if (heading) store.change({ add_tag: heading, add_values });
    else if (add_values.length) store.change({ add_values });
  }

  open() {
    this.#shown = "";
    $("#names").showModal();
    this.show();
  }

  show() {
    if (!$("#names").open) return;
    const { store } = this.#page, { columns, tags, proposals } = store.state;
    const fields = [...store.fields].map(([field, values]) => {
      const [tagged, proposed] = [tags, proposals].map((items) => groupBy(items, (item) => nameKey(valueOf(item, field))));
      return [field, values.filter((value) => !value.isOffered).map(({ name }) => [name, tagged.get(nameKey(name))?.length ?? 0, proposed.has(nameKey(name))])];
    });
    // What the user is typing stays, unless something else has changed.
    if (this.#shown === (this.#shown = JSON.stringify([fields, columns]))) return;
    const parts = fields.flatMap(([field, values]) => {
      const isOwnTag = field !== "label" && field !== "player", title = make("h3", "", titleOf(field));
      const heading = make("div", "line", title, ...isOwnTag ? [this.#button("Stop learning it", `Stop learning ${field}`, { drop_tag: field })] : []);
      return values.length || isOwnTag ? [heading, ...values.map((value) => this.#valueLine(field, ...value))] : [];
    });
    if (columns.length) {
      parts.push(make("h3", "", "Other columns"), make("p", "dim", "These stay as they are, and are not learnt."),
        ...columns.map((heading) => make("div", "line", make("span", "", heading), this.#button("Make it a tag", `Make ${heading} a tag`, { add_tag: heading }))));
    }
    $("#name-lines").replaceChildren(...parts.length ? parts : ["There are no classes yet."]);
  }

  #button(text, ariaLabel, change) {
    const { store, commands } = this.#page;
    return Object.assign(button(() => commands.perform(() => store.change(change)), text), { ariaLabel });
  }

  #valueLine(field, name, count, isProposed) {
    const { store, commands } = this.#page;
    const input = Object.assign(make("input", ""), { value: name, ariaLabel: `Name of ${name}`, required: true, maxLength: 200, autocomplete: "off" });
    const rename = Object.assign(make("button", "", "Rename"), { disabled: true, ariaLabel: `Rename ${name}` });
    const remove = Object.assign(this.#button("×", `Remove ${name}`, { drop_values: [[field, name]] }), { disabled: count > 0 || isProposed });
    const line = make("form", "line", input, make("small", "", counted(count, "tag")), rename, remove);
    input.oninput = () => {
      const typed = input.value.trim(), isOther = (value) => value.name !== name && !value.isOffered && nameKey(value.name) === nameKey(typed);
      rename.disabled = !typed || typed === name;
      rename.textContent = store.fields.get(field).some(isOther) ? "Merge" : "Rename";
    };
    line.onsubmit = (event) => {
      event.preventDefault();
      commands.perform(() => store.change({ rename: [field, name, input.value.trim()] }));
    };
    return line;
  }
}
