// The export turns a choice of tags into a file.
import { $, counted, download, make, reporting } from "./common.js";
import { hasValue, isProposal, titleOf } from "./tags.js";

// The name says what was chosen, as in "labels-smash-near-1s.mp4".
function fileName(table, chosen, form) {
  const parts = [table.replace(/\.\w+$/, ""), ...chosen.length ? chosen : ["all"]];
  if (form.proposals.checked) parts.push(`proposals-${Number(form.least.value)}`);
  if (form.kind.value === "html") return `${parts[0]}.html`;
  if (form.rallies.checked) parts.push("rallies");
  if (form.kind.value === "mp4" && form.view.value !== "whole") parts.push(form.view.value);
  if (form.kind.value === "mp4" && form.pace.value !== "1") parts.push(`${form.pace.value}x`);
  return `${[...parts, `${Number(form.pad.value)}s`].join("-").replace(/[^\p{L}\p{M}\p{N}._+-]+/gu, "-")}.${form.kind.value}`;
}

export function showExport(store, table) {
  const form = $("#exporting"), lists = [...store.fields].flatMap(([field, values]) => {
    const options = values.filter((value) => !value.isOffered).map(({ name }) => new Option(name, name));
    return options.length ? [{ field, list: make("select", "", new Option("any", ""), ...options) }] : [];
  });
  const isReport = () => form.kind.value === "html";  // It counts the whole match.
  const filters = () => lists.filter(({ list }) => list.value && !isReport());
  const chosen = () => store.items.filter((item) => filters().every(({ field, list }) => hasValue(item, field, list.value))
    && (!isProposal(item) || (form.proposals.checked && 100 * item.score >= form.least.value)));
  $("#choices").replaceChildren(...lists.map(({ field, list }) => make("label", "", `${titleOf(field)} `, list)));
  form.oninput = () => {
    for (const part of form.querySelectorAll(".of-cuts")) part.hidden = isReport();
    for (const part of form.querySelectorAll(".of-reel")) part.hidden = form.kind.value !== "mp4";
    $("#exported").textContent = `${counted(chosen().length, "tag")} chosen.`;
  };
  form.onsubmit = reporting("#exported", async (event) => {
    event.preventDefault();
    const name = fileName(table, filters().map(({ list }) => list.value), form);
    const ids = chosen().map(({ id }) => id), path = isReport() ? "report" : "export";
    const style = { view: form.view.value, speed: Number(form.pace.value), names: form.names.checked };
    const body = isReport() ? { ids } : { ids, form: form.kind.value, pad: Number(form.pad.value), no_dead_time: form.rallies.checked, ...style };
    $("#exported").textContent = `Making it. ${isReport() ? "A report takes up to a minute, once the athletes are followed" : "A reel takes up to half as long as it plays"}.`;
    $("#download").disabled = true;
    await store.whenSaved().then(() => download(path, name, { method: "POST", body })).finally(() => { $("#download").disabled = false; });
    $("#exported").textContent = `${name} is in your downloads.`;
  });
  form.oninput();
  $("#export").showModal();
}
