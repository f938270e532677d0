// Pictures, files and sources. Only bytes that are kept with the chat are fetched unasked.

import { request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { acting, save } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { namePicture } from "./markdown.js";

const STORED = "stored:";

export function outsideLink(selector, url, ...children) {
  const href = /^https?:\/\//i.test(url ?? "") ? url : null;
  return h(selector, href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : {}, children);
}

export function picture({ url, name }, chatId) {
  const alt = name || "Picture";
  if (!isAtHand(url)) return namePicture(outsideLink("a.picture", url, alt));
  const image = h("img", { alt });
  const enlarge = () => showDialog(alt, h("img.enlarged", { src: image.src, alt }), { wide: true, about: chatId });
  const frame = h("button.figure", { onclick: enlarge }, image);
  const giveUp = () => frame.replaceChildren(h("span.file", icon("picture"), `${alt} (cannot be shown)`));
  image.addEventListener("error", giveUp);
  bytesOf(url, chatId)
    .then(asDataUrl)
    .then((source) => (image.src = source), giveUp);
  return frame;
}

export function file({ url, name }, chatId) {
  const label = [icon("file"), h("span.grow", name || "File")];
  if (!isAtHand(url)) return outsideLink("a.file", url, label);
  const download = async () =>
    save(new Blob([await bytesOf(url, chatId)], { type: "application/octet-stream" }), name ?? "file");
  return h("button.file", { title: "Download", onclick: acting(download) }, label);
}

export function sources(citations) {
  const distinct = new Map(citations.map((each) => [each.url ?? each.filename ?? each.title, each]));
  const items = [...distinct.values()].map(({ title, url, filename }, index) => {
    const link = outsideLink("a.source", url, h("span.count", index + 1), h("span.grow", title));
    link.append(h("small", link.hostname || filename));
    return h("li", link);
  });
  return items.length > 0 && h("ol.sources", { "aria-label": "Sources" }, items);
}

function isAtHand(url) {
  return url.startsWith(STORED) || url.startsWith("data:");
}

async function bytesOf(url, chatId) {
  if (url.startsWith(STORED)) {
    return (await request("GET", `/chats/${chatId}/files/${encodeURIComponent(url.slice(STORED.length))}`)).blob();
  }
  const [, type, isBase64, data] = url.match(/^data:([^;,]*)[^,]*?(;base64)?,(.*)$/s);
  const bytes = isBase64
    ? Uint8Array.from(atob(data), (character) => character.charCodeAt(0))
    : decodeURIComponent(data);
  return new Blob([bytes], { type });
}

/** A `blob:` address would have this page's origin, and so would an SVG's scripts if it were opened in a tab. */
export function asDataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(blob);
  });
}
