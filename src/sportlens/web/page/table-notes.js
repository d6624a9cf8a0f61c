// What there is to know about the table's file: problems, warnings, and changes made outside the page.
import { $, counted, make, setText } from "./common.js";

const MOST_LISTED = 500;

export class TableNotes {
  #page; #seen; #shown = ""; #boxes = new Map();

  constructor(page) {
    const { store, commands, memory } = this.#page = page;
    this.#seen = new Set(memory.get("seen", []));
    $("#banner-look").onclick = () => commands.perform(() => this.#banner.look());
    $("#banner-close").onclick = () => commands.perform(() => this.#noteSeen(this.#banner.about));
    $("#put-back").onclick = () => commands.perform(() => { $("#table").close(); return store.putBack(); });
    $("#bring-back").onclick = () => this.#settle(() => store.change({ restore: this.#ticked, forget: this.#clearedAccidents }));
    $("#forget").onclick = () => this.#settle(() => store.change({ forget: [...this.#boxes.keys()] }));
    $("#outside").oninput = () => this.show();
  }

  get #ticked() { return [...this.#boxes].filter(([, box]) => box.checked).map(([id]) => id); }

  // An accident whose tick the user has taken away was meant.
  get #clearedAccidents() {
    return this.#page.store.state.outside.filter(({ id, is_accident }) => is_accident && !this.#boxes.get(id).checked).map(({ id }) => id);
  }

  #settle(action) {
    $("#table").close();
    this.#page.commands.perform(action);
  }

  #noteSeen(subjects) {
    for (const subject of subjects) this.#seen.add(subject);
    this.#page.memory.set("seen", [...this.#seen]);
  }

  // The banner has the most pressing thing. One that says what it is `about` can be closed for good.
  get #banner() {
    const { store, names } = this.#page, { problem, outside, warnings, columns } = store.state, look = () => this.open();
    const isNew = (subject) => !this.#seen.has(subject), accidents = outside.filter((change) => change.is_accident);
    if (problem) return { text: problem, look, className: "problem" };
    if (accidents.length) {
      return { text: `A save outside this page removed or spoilt something: ${counted(accidents.length, "change")}.`, look, className: "" };
    }
    if (warnings.some(isNew)) return { text: warnings.find(isNew), look, about: warnings, className: "" };
    if (!columns.length || !isNew("columns")) return null;
    const text = `Other columns are not learnt unless you make them tags: ${columns.join(", ")}.`;
    return { text, about: ["columns"], className: "quiet", look: () => { this.#noteSeen(["columns"]); names.open(); } };
  }

  open() {
    this.#noteSeen(this.#page.store.state.warnings);
    [this.#shown, this.#boxes] = ["", new Map()];
    $("#table").showModal();
    this.show();
  }

  show() {
    const { problem, can_put_back, outside, warnings } = this.#page.store.state, banner = this.#banner;
    Object.assign($("#banner"), { hidden: !banner, className: banner?.className ?? "" });
    setText("#banner span", banner?.text ?? "");
    $("#banner-close").disabled = !banner?.about;
    $("#show-table").classList.toggle("has-news", Boolean(problem || warnings.length || outside.length));
    if (!$("#table").open) return;
    $("#problem").hidden = !problem;
    setText("#problem p", problem ?? "");
    $("#put-back").hidden = !can_put_back;
    $("#all-well").hidden = Boolean(problem || warnings.length || outside.length);
    $("#outside").hidden = !outside.length;
    if (this.#shown !== (this.#shown = JSON.stringify([warnings, outside]))) {
      $("#warnings").replaceChildren(...warnings.map((text) => make("li", "", text)));
      this.#listOutside(outside);
    }
    $("#bring-back").disabled = Boolean(problem) || !this.#ticked.length;
    setText("#bring-back", `Take back the ${this.#ticked.length} ticked`);
  }

  // Accidents come first, and ticked. Those past the end of a very long list stay as they are ticked.
  #listOutside(outside) {
    const sorted = outside.toSorted((a, b) => b.is_accident - a.is_accident), more = sorted.length - MOST_LISTED;
    this.#boxes = new Map(sorted.map(({ id, is_accident }) =>
      [id, Object.assign(make("input", ""), { type: "checkbox", checked: this.#boxes.get(id)?.checked ?? is_accident })]));
    $("#outside-lines").replaceChildren(...sorted.slice(0, MOST_LISTED).map(({ id, text }) => make("label", "", this.#boxes.get(id), make("span", "", text))),
      ...more > 0 ? [make("p", "dim", `There are ${more.toLocaleString()} more, of which the accidents count as ticked.`)] : []);
  }
}
