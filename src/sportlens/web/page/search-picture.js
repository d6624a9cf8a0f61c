// Takes a picture of the user's own from the button, a drop or a paste.
import { $, notice } from "./common.js";

const MOST_BYTES = 64 * 2 ** 20 - 2 ** 12;  // The server's limit also counts the form around it.

export function onOwnPicture(searchBy) {
  function take(files) {
    if (files.length !== 1) return notice(files.length ? "Give one picture at a time." : "That is no file. Save the picture, or copy and paste it.");
    if (files[0].size > MOST_BYTES) return notice(`${files[0].name}: it is larger than the limit of 64 MiB`);
    searchBy(files[0]);
  }

  $("#by-picture").onclick = () => $("#own-picture").click();
  $("#own-picture").onchange = ({ target }) => {
    if (target.files.length) take([...target.files]);
    target.value = "";  // Otherwise the same file could not be chosen again.
  };
  addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Word processors put a picture of the copied words beside the words themselves.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    take([...files]);
  });
  // Left to the browser, a dropped file or link would replace the page.
  const isOurs = ({ dataTransfer: { types } }) => types.includes("Files") || types.includes("text/uri-list");
  addEventListener("dragover", (event) => {
    if (!isOurs(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    if (!isOurs(event)) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
  $("main").addEventListener("dragstart", (event) => { if (event.target instanceof HTMLImageElement) event.preventDefault(); });
}
