// Makes clicks and taps safe: the second half of a double click must not do a second thing.
import { $, isVisible } from "./common.js";

const DOUBLE_MS = 500, DOUBLE_PIXELS = 30;

export function guardClicks(video) {
  let last = null;
  // A double click counts once on a button that decides, and on a class while the video plays.
  const countsOnce = (target) => target.closest("[data-once]") || (!video.paused && target.closest("#fields"));
  document.addEventListener("click", (event) => {
    if (!event.detail) return;  // A key has pressed the button.
    const { target, timeStamp, clientX: x, clientY: y } = event, dialog = $("dialog[open]"), button = target.closest("button");
    const isSecond = last && timeStamp - last.timeStamp < DOUBLE_MS;
    // The first click may have opened or closed a dialog, or removed its own button.
    const isOnSomethingNew = isSecond && Math.hypot(x - last.x, y - last.y) < DOUBLE_PIXELS && (last.dialog !== dialog || (last.button && !isVisible(last.button)));
    if (isOnSomethingNew || (isSecond && button && button === last.button && countsOnce(target))) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      last = { timeStamp, x, y, dialog, button };
    }
    // Space and Enter must go on working as commands, and not press that button again.
    button?.blur();
  }, { capture: true });
  document.addEventListener("keydown", () => { last = null; }, { capture: true });
  document.addEventListener("change", ({ target }) => target.matches("select") && !target.closest("dialog") && target.blur());
}
