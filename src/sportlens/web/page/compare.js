// Puts any two tags or proposals side by side, as the report does.
import { $, clock, get } from "./common.js";
import { SideBySide, bytesOf } from "./side-by-side.js";
import { isProposal, valueOf } from "./tags.js";

let keptId = null;  // The right stroke stays, so that one after another can be held against it.

// The left one is the marked tag, or else the one that is nearest to the playhead.
export async function showComparison({ about, store, player, marker, messages }) {
  await store.whenSaved();
  const items = [...store.items];
  if (!items.length) return messages.say("There are no tags to compare yet.");
  const choices = items.map((item) => ({
    group: ["player", "label"].map((field) => valueOf(item, field)).filter(Boolean).join(" · ") || "no class",
    name: `${clock(item.start, 1)}${about.videos.length > 1 ? ` in ${item.video.split("/").at(-1)}` : ""}${isProposal(item) ? ", proposed" : ""}`,
  }));
  const nearest = items.reduce((best, item) => Math.abs(player.since(item)) < Math.abs(player.since(best)) ? item : best);
  const left = items.indexOf(marker.item ?? nearest), others = [...items.keys()].filter((index) => index !== left);
  const right = others.find((index) => items[index].id === keptId) ?? others.find((index) => choices[index].group === choices[left].group) ?? others[0] ?? left;
  const pair = new SideBySide($("#pair"), choices, async (index) => {
    const stroke = await get("stroke", { id: items[index].id });
    return { ...stroke, mp4: bytesOf(stroke.mp4) };
  });
  pair.onPick = (side, index) => { if (side) keptId = items[index].id; };
  $("#compare").addEventListener("close", () => pair.close(), { once: true });
  player.video.pause();
  $("#compare").showModal();
  pair.show(left, right);
}
