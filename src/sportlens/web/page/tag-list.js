// Lists the tags and proposals of the video that shows. Only the rows in view exist, as there may be thousands.
import { $, arrange, button, clock, make, percent } from "./common.js";
import { inWords, isProposal } from "./tags.js";

const SPARE_ROWS = 15;

export class TagList {
  #page; #list = $("#list"); #rows = new Map(); #followed = null;

  constructor(page) {
    this.#page = page;
    this.#list.onscroll = () => this.show();
    new ResizeObserver(() => this.show()).observe(this.#list);
  }

  get #rowHeight() { return parseFloat(getComputedStyle(this.#list).getPropertyValue("--row")); }

  show() {
    const { store, player, marker } = this.#page, items = store.inVideo(player.name), list = this.#list, height = this.#rowHeight;
    list.style.setProperty("--count", items.length);
    const first = Math.max(Math.floor(list.scrollTop / height) - SPARE_ROWS, 0), count = Math.ceil(list.clientHeight / height) + 2 * SPARE_ROWS;
    this.#rows = new Map(items.slice(first, first + count).map((item, index) => [item.id, this.#row(item, first + index, item === marker.item)]));
    arrange(list, [...this.#rows.values()]);
  }

  // Keep the marked row in view, or else the one at the playhead. A row in view is never moved.
  follow() {
    const { store, player, marker } = this.#page, items = store.inVideo(player.name), list = this.#list;
    const item = marker.item ?? items.findLast((each) => each.start <= player.now) ?? items[0];
    if (item?.id === this.#followed) return;
    this.#followed = item?.id;
    const height = this.#rowHeight, top = items.indexOf(item) * height;
    if (top + height <= list.scrollTop || top >= list.scrollTop + list.clientHeight - height / 2) {
      list.scrollTop = top - (list.clientHeight - height) / 2;
      this.show();
    }
  }

  // A row is kept from one showing to the next, or a press that spans the two would be lost.
  #row(item, index, isMarked) {
    const { store, tagger, commands, palette } = this.#page, { id } = item;
    const row = this.#rows.get(id) ?? button(() => commands.perform(() => tagger.choose(store.find(id))), make("small", ""), make("span", ""), make("small", ""));
    [clock(item.start, 1), inWords(item, store.fields), isProposal(item) ? `${percent(item.score)}?` : ""].forEach((text, place) => {
      if (row.children[place].textContent !== text) row.children[place].textContent = text;
    });
    Object.assign(row, { className: isProposal(item) ? "proposal" : "", ariaPressed: isMarked, tabIndex: -1 });
    row.style.setProperty("--index", index);
    row.style.borderLeftColor = palette.colourOf(item);
    return row;
  }
}
