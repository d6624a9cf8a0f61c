// The export turns a choice of tags into a file.
import { $, counted, download, make, reporting } from "./common.js";
import { hasValue, isProposal, titleOf } from "./tags.js";

// The name says what was chosen, as in "labels-smash-near-1s.mp4".
function fileName(table, chosen, form) {
  const parts = [table.replace(/\.\w+$/, ""), ...chosen.length ? chosen : ["all"]];
  if (form.proposals.checked) parts.push(`proposals-${Number(form.least.value)}`);
  if (form.rallies.checked) parts.push("rallies");
  return `${[...parts, `${Number(form.pad.value)}s`].join("-").replace(/[^\p{L}\p{M}\p{N}._+-]+/gu, "-")}.${form.kind.value}`;
}

export function showExport(store, table) {
  const form = $("#exporting"), lists = [...store.fields].flatMap(([field, values]) => {
    const options = values.filter((value) => !value.isOffered).map(({ name }) => new Option(name, name));
    return options.length ? [{ field, list: make("select", "", new Option("any", ""), ...options) }] : [];
  });
  const filters = () => lists.filter(({ list }) => list.value);
  const chosen = () => store.items.filter((item) => filters().every(({ field, list }) => hasValue(item, field, list.value))
    && (!isProposal(item) || (form.proposals.checked && 100 * item.score >= form.least.value)));
  $("#choices").replaceChildren(...lists.map(({ field, list }) => make("label", "", `${titleOf(field)} `, list)));
  form.oninput = () => { $("#exported").textContent = `${counted(chosen().length, "tag")} chosen.`; };
  form.onsubmit = reporting("#exported", async (event) => {
    event.preventDefault();
    const name = fileName(table, filters().map(({ list }) => list.value), form);
    const body = { ids: chosen().map(({ id }) => id), form: form.kind.value, pad: Number(form.pad.value), no_dead_time: form.rallies.checked };
    $("#exported").textContent = "Making it. A reel takes up to half as long as it plays.";
    $("#download").disabled = true;
    await store.whenSaved().then(() => download("export", name, { method: "POST", body })).finally(() => { $("#download").disabled = false; });
    $("#exported").textContent = `${name} is in your downloads.`;
  });
  form.oninput();
  $("#export").showModal();
}
