// Ties each action to its keys and its button, and knows when it cannot be done, and why.
import { $, isVisible } from "./common.js";
import { showExport } from "./export.js";
import { showSummary } from "./summary.js";
import { isProposal, isSpan } from "./tags.js";

const DOUBLE_KEY_MS = 200;
const NOT_MARKED = "No tag is marked, so nothing has changed. Choose one on the timeline, or with ↑ and ↓.";
const TOO_LATE = "That came between two hits, so nothing has changed. Press it again if it is for this one.";

// A command has `keys`, the `id` of its button, or both. `whyNot` gives a reason if it cannot be
// done now. One that `edits` needs a table that can be saved, and one `onMarked` a marked tag.
function allCommands(page) {
  const { about, store, player, marker, playlist, tagger, names } = page;
  const unless = (isFine, reason) => isFine ? "" : reason;
  const needsProposals = () => unless(store.state.proposals.length, "There are no proposals. Learn makes them.");
  const step = (frames) => () => { playlist.interrupt(); player.step(frames); };
  const move = (edge) => ({
    onMarked: true, isMove: true, run: () => tagger.moveHere(edge),
    whyNot: () => unless(player.about && tagger.canMoveHere(edge), isSpan(marker.item) ? "A span must end after it starts." : "A moment has no end."),
  });
  return [
    { keys: [" "], id: "play", run: () => playlist.playOrPause() },
    { keys: ["ArrowLeft", ","], id: "back", repeats: true, run: step(-1) },
    { keys: ["ArrowRight", "."], id: "on", repeats: true, run: step(1) },
    { keys: ["Shift+ArrowLeft"], repeats: true, run: () => player.seek(player.now - 2) },
    { keys: ["Shift+ArrowRight"], repeats: true, run: () => player.seek(player.now + 2) },
    { keys: ["[", "-"], run: () => player.changeSpeed(-1) },
    { keys: ["]", "+", "="], run: () => player.changeSpeed(1) },
    { keys: ["ArrowUp"], id: "previous", repeats: true, run: () => tagger.goToNeighbour(-1) },
    { keys: ["ArrowDown"], id: "next", repeats: true, run: () => tagger.goToNeighbour(1) },
    { keys: ["PageUp"], run: () => tagger.openVideo(player.number - 1) },
    { keys: ["PageDown"], run: () => tagger.openVideo(player.number + 1) },
    { keys: ["Enter"], id: "accept", onMarked: true, run: () => tagger.accept(),
      whyNot: () => unless(isProposal(marker.item) || playlist.isChecking, "This is one of your tags already.") },
    { keys: ["Delete", "Backspace"], id: "remove", onMarked: true, run: () => tagger.remove() },
    { keys: ["Shift+Enter"], id: "accept-watched", edits: true, run: () => tagger.acceptWatched(),
      whyNot: () => unless(playlist.watchedProposals.length, "No open proposal has been watched yet.") },
    { keys: ["Escape"], run: () => { playlist.stop(); playlist.pause(); tagger.unmark(); } },
    { id: "unmark", run: () => tagger.unmark(), whyNot: () => unless(marker.item || tagger.openSpan, NOT_MARKED) },
    { id: "stop", run: () => playlist.stop(), whyNot: () => unless(playlist.isOn, "Nothing is being checked.") },
    { keys: ["Shift+a"], onMarked: true, run: () => tagger.nextPlayer(), whyNot: () => unless(store.fields.get("player").length, "There are no players yet.") },
    { keys: ["Shift+i"], id: "move", ...move("start") },
    { keys: ["Shift+o"], id: "end", ...move("end") },
    { keys: ["Shift+m"], id: "pick-up", onMarked: true, isMove: true, run: () => { playlist.holdForCorrection(); marker.isPickedUp = !marker.isPickedUp; } },
    { keys: ["Shift+c"], id: "check", run: () => playlist.startOnProposals(false), whyNot: needsProposals },
    { keys: ["Shift+p"], id: "play-all", run: () => playlist.startOnProposals(true), whyNot: needsProposals },
    { keys: ["Control+z"], id: "undo", edits: true, run: () => tagger.undo(), whyNot: () => unless(store.canUndo || tagger.openSpan, "There is nothing to undo.") },
    { keys: ["Control+Shift+z", "Control+y"], id: "redo", edits: true, run: () => tagger.redo(), whyNot: () => unless(store.canRedo, "There is nothing to redo.") },
    { keys: ["Shift+l"], id: "learn", run: () => store.learn(), whyNot: () => unless(!store.status.is_learning, "It is learning already.") },
    { keys: ["Shift+n"], edits: true, run: () => names.askForValues("label") },
    { keys: ["Shift+t"], id: "new-tag", edits: true, run: () => names.askForValues(null) },
    { keys: ["Shift+r"], id: "show-names", edits: true, run: () => names.open() },
    { id: "show-table", run: () => page.tableNotes.open() },
    { keys: ["Shift+s"], id: "show-summary", run: () => showSummary(store, (tags) => playlist.start(tags, true)) },
    { keys: ["Shift+e"], id: "show-export", run: () => showExport(store, about.table) },
    { keys: ["?"], id: "show-help", run: () => $("#help").showModal() },
  ];
}

// Some keyboards need Shift for digits and signs, so it counts only with letters and named keys.
function keyOf({ key, shiftKey, ctrlKey, metaKey }) {
  const isShifted = shiftKey && /^(\p{L}|\w{2,})$/u.test(key);
  return `${ctrlKey || metaKey ? "Control+" : ""}${isShifted ? "Shift+" : ""}${key.length > 1 ? key : key.toLowerCase()}`;
}

export class Commands {
  #lastKey = null;
  #page; #all;

  constructor(page) {
    [this.#page, this.#all] = [page, allCommands(page)];
    for (const command of this.#all) if (command.id) $(`#${command.id}`).onclick = () => this.#run(command);
    document.onkeydown = (event) => this.#onKey(event);
  }

  // Every action of the user goes through here, so that it meets the page as it is, and then shows.
  async perform(action) {
    const { tagger, playlist, messages, show } = this.#page;
    messages.clear();
    playlist.hasEnded = false;
    tagger.update();
    try {
      const done = action();
      show();
      if (!done) return;
      await done;
    } catch (error) {
      messages.fail(error.message);
    }
    show();
  }

  // A value's key or button has been pressed.
  give({ field, name }) {
    const { tagger, player, marker } = this.#page;
    this.#run(field !== "label" ? { onMarked: true, run: () => tagger.giveValue(field, name) } : {
      edits: true, isCorrection: true, run: () => tagger.giveClass(name),
      whyNot: () => player.about || marker.takesClass ? "" : "The video is not there yet.",
    });
  }

  showButtons() {
    for (const command of this.#all) if (command.id) $(`#${command.id}`).disabled = Boolean(this.#whyNot(command));
  }

  #isLate({ onMarked, isCorrection }) { return (onMarked || isCorrection) && this.#page.playlist.isBetweenHits; }

  #whyNot(command) {
    const { store, marker } = this.#page, { edits, onMarked, isCorrection, isMove } = command;
    if ((edits || onMarked) && store.state.problem) return "Nothing can be changed until the table is in order again.";
    if (this.#isLate(command)) return "";
    if (onMarked && !marker.item) return NOT_MARKED;
    if ((onMarked || isCorrection) && !isMove && marker.isPickedUp) return "A tag is picked up. Move it here, or unmark it, first.";
    return command.whyNot?.() ?? "";
  }

  #run(command) {
    const { playlist, messages } = this.#page;
    this.perform(() => {
      const reason = this.#whyNot(command);
      if (reason) return messages.say(reason);
      if (!this.#isLate(command)) return command.run();
      playlist.returnToLastShown();
      messages.say(TOO_LATE);
    });
  }

  #onKey(event) {
    const { target } = event, isPress = [" ", "Enter"].includes(event.key);
    const isOwn = target.matches("input") || (target.matches("button") && isPress) || (target.matches("select") && (isPress || /^Arrow(Up|Down)/.test(event.key)));
    // The focus stays for a moment in a dialog that has just been closed.
    if ((isOwn && isVisible(target)) || event.altKey || $("dialog[open]")) return;
    const key = keyOf(event), command = this.#all.find(({ keys }) => keys?.includes(key));
    const value = [...this.#page.store.fields.values()].flat().find((each) => each.key === key);
    if (!command && !value) return;
    event.preventDefault();
    if (event.repeat && !command?.repeats) return;
    // The second half of a double press would decide the next proposal, which has not shown yet.
    const isDouble = command?.id && command === this.#lastKey?.command && event.timeStamp - this.#lastKey.time < DOUBLE_KEY_MS;
    this.#lastKey = command && !this.#isLate(command) ? { command, time: event.timeStamp } : null;
    if (isDouble && this.#page.playlist.isOn && "once" in $(`#${command.id}`).dataset) return;
    if (command) this.#run(command);
    else this.give(value);
  }
}
