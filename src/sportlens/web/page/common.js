// What all the pages share. Text from streams, files and people goes in only as text nodes.
export const $ = (selector) => document.querySelector(selector);
export const percent = (score) => `${Math.round(100 * score)}%`;
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const nameKey = (name) => name.normalize().toLowerCase().replace(/[\s_]+/g, " ").trim();
export const isVisible = (element) => element.getClientRects().length > 0;

// This is `Map.groupBy`, which tablets of a few years ago lack.
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function setText(selector, text) {
  // A screen reader reads out each writing, so a text that is the same is left alone.
  if ($(selector).textContent !== text) $(selector).textContent = text;
}

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export const button = (onclick, ...children) =>
  Object.assign(make("button", "", ...children), { onclick, type: "button" });

export function clock(seconds, decimals = 0) {
  const rounded = Number(Math.max(seconds, 0).toFixed(decimals)), minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)}:` : "";
  return `${hours}${String(minutes % 60).padStart(hours ? 2 : 1, "0")}:${rest}`;
}

export function notice(text) {
  $("#notice").textContent = text;
  $("#notice").hidden = !text;
}

// The server cannot be asked at all, as it is gone or wants another token.
export class Lost extends Error {}

export async function request(path, { body, ...options } = {}) {
  const isUpload = body instanceof FormData;
  const headers = isUpload ? {} : { "Content-Type": "application/json" }, token = sessionStorage.token;
  // A header cannot hold every character, and no right token has any but these.
  if (/^[!-~]{1,4096}$/.test(token ?? "")) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`api/${path}`, { ...options, headers, body: isUpload ? body : JSON.stringify(body) })
    .catch(() => { throw new Lost("The server does not answer."); });
  $("#login").hidden = response.status !== 401;
  if (response.status === 401) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    throw new Lost(token ? "That token is wrong." : "");
  }
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({ detail: `The server answers ${response.status}.` }));
    throw Object.assign(new Error(typeof detail === "string" ? detail : detail[0].msg), { status: response.status });
  }
  return response;
}

export const get = async (path, query) => (await request(`${path}?${new URLSearchParams(query)}`)).json();
export const send = async (method, path, body) => (await request(path, { method, body })).json();

export function onLogin(then) {
  $("#login").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.token = $("#login input").value.trim();
    then();
  };
}

// An <img> cannot send the token, so pictures are fetched. One that fails is fetched again.
export async function paint(image, path) {
  if (image.dataset.path === (path ?? "")) return;
  image.dataset.path = path ?? "";
  let blob = null;
  while (path && !blob) {
    try {
      blob = await (await request(path)).blob();
    } catch (error) {
      if (error.status === 404) break;
      if (image.dataset.path === path) image.removeAttribute("src");
      await pause(2000);
      if (!image.isConnected && image.dataset.path === path) return delete image.dataset.path;
    }
    if (image.dataset.path !== path) return;
  }
  if (!blob) return image.removeAttribute("src");
  const address = URL.createObjectURL(blob);
  image.src = address;
  await image.decode().catch(() => {});
  URL.revokeObjectURL(address);
}

export function picture(path) {
  const image = Object.assign(make("img", ""), { alt: "" });
  paint(image, path);
  return make("div", "picture", image);
}

export async function download(path, name, options) {
  const href = URL.createObjectURL(await (await request(path, options)).blob());
  Object.assign(make("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Moving an element would take the keyboard's focus off it, so an unchanged list is left alone.
export function arrange(parent, wanted) {
  if (wanted.length !== parent.children.length || wanted.some((child, i) => child !== parent.children[i])) {
    const focused = document.activeElement;
    parent.replaceChildren(...wanted);
    if (parent.contains(focused)) focused.focus({ preventScroll: true });
  }
}

// Wrap an action so that its failure is shown in `place`, and is not lost in the console.
export const reporting = (place, action) => async (...given) => {
  try {
    await action(...given);
  } catch (error) {
    $(place).textContent = error.message;
    $(place).hidden = !error.message;
  }
};
