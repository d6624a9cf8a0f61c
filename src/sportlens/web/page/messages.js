// Everything that the page says: the caption, the mode, the hint, the status and the errors.
import { $, clock, counted, percent, setText } from "./common.js";
import { inWords, isProposal } from "./tags.js";

const ENOUGH = 35;
// A first word that is a file's name keeps its spelling.
const sentence = (text) => text && text.replace(/^\p{Ll}(?=\p{L}* )/u, (letter) => letter.toUpperCase()) + (/[.!?…]$/.test(text) ? "" : ".");

export class Messages {
  #page; #said = ""; #saidOf = null; #failure = ""; #notice = ""; #lastStatus = null;

  constructor(page) { this.#page = page; }

  // This takes the hint's place until the next action, or until another tag is marked.
  say(text) { [this.#said, this.#saidOf] = [text, this.#page.marker.item?.id]; }
  fail(text) { this.#failure = text; }
  clear() { this.#said = this.#failure = ""; }

  show() {
    const { store, marker: { item }, playlist, tagger } = this.#page, { tags, proposals } = store.state;
    const words = (each) => `${inWords(each, store.fields)}${isProposal(each) ? ` · ${percent(each.score)}?` : ""}`;
    this.#showStatus();
    if (item && item.id !== this.#saidOf) this.#said = "";
    setText("#hint", this.#said || this.#hint());
    $("#hint").classList.toggle("said", Boolean(this.#said));
    setText("#caption", item ? words(item) : "");
    $("#caption").className = item && isProposal(item) ? "proposal" : "";
    $("#caption").dataset.time = item ? clock(item.start, 2) : "";
    setText("#coming", playlist.isBetweenHits && playlist.current ? `Next: ${words(playlist.current)}` : tagger.openSpan ? `${tagger.openSpan.label}…` : "");
    const mode = !playlist.playsOn ? "Checking" : playlist.isRunning ? "Playing" : "Paused at";
    setText("#mode", playlist.isOn ? `${mode} ${playlist.index + 1} of ${playlist.items.length}` : "");
    setText("#tally", `${counted(tags.length, "tag")}${proposals.length ? ` · ${counted(proposals.length, "proposal")}` : ""}`);
    this.#showNotice();
  }

  #showStatus() {
    const { store } = this.#page, { doing, share, is_learning, message } = store.status;
    const work = doing && `${is_learning && doing !== "Learning" ? "Before learning: " : ""}${doing}…`;
    setText("#status", [sentence(message), work].filter(Boolean).join(" "));
    $("#status").title = $("#status").textContent;
    $("progress").value = doing ? share : 0;
    setText("#saved", store.isSaved ? "Saved" : store.trouble ? "Not saved" : "Saving…");
    // The status has only one line, so the hint gives the whole of a new message.
    if (message && this.#lastStatus !== null && message !== this.#lastStatus) this.say(sentence(message));
    this.#lastStatus = message;
  }

  // The player writes to the notice too, so it is only written when the text here has changed.
  #showNotice() {
    const { store, player } = this.#page;
    const trouble = store.trouble && !store.state.problem ? `${sentence(store.trouble)}${store.isSaved ? "" : " Your changes wait in this tab."}` : "";
    const text = trouble || sentence(this.#failure || store.refusal || (player.failure?.message ?? ""));
    if (text !== this.#notice) Object.assign($("#notice"), { textContent: text, hidden: !text });
    this.#notice = text;
  }

  #hint() {
    const { store, marker, playlist, tagger } = this.#page, { item } = marker, { tags, proposals, kind } = store.state;
    const watched = playlist.watchedProposals.length;
    if (tagger.openSpan) return `${tagger.openSpan.label} runs from ${clock(tagger.openSpan.time, 1)}. Press its class again where it ends.`;
    if (marker.isPickedUp) return `Go to the right place, and press ${kind === "moments" ? "Move here" : "Start here or End here"}.`;
    if (playlist.isOn && playlist.playsOn) return playlist.isRunning ? "Correct any that is wrong. That pauses the playing on it." : "It waits for you. Play goes on.";
    if (playlist.isOn && !playlist.isOnCurrent) return "Checking goes on with ↓, and ↑ goes back.";
    if (playlist.isOn && !isProposal(item)) return "This is now your tag. Correct more of it, or go on with Accept.";
    if (playlist.hasEnded) return `That was the last. ${watched ? `You can accept the ${watched} watched at once.` : proposals.length ? `Still open: ${counted(proposals.length, "proposal")}.` : ""}`;
    if (item && isProposal(item)) return "Accept this proposal, correct it with a class or a value, or reject it.";
    if (proposals.length) return `${counted(proposals.length, "proposal")} to check, the least sure first.`;
    if (!store.fields.get("label").length) return kind === "sports" ? "The segments appear as they are found." : "Start by adding your classes, such as forehand and backhand.";
    if (tags.length >= ENOUGH || kind === "sports") return "Learn finds more like these.";
    return `Press a class at ${kind === "moments" ? "each hit, and skip none in a rally" : "the start and the end of each action"}. ${tags.length} of about ${ENOUGH} before Learn.`;
  }
}
