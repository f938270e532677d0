// Asks the gateway to render Markdown. Its sanitised HTML is the only markup that this page ever parses.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { copyButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";

export const LONGEST = 300_000; // Of three bytes each, these fit in one request.
const MOST_TEXTS = 200;
const LARGEST_BATCH = 50_000; // A request has one allowance of work, for all its texts.

const policy = globalThis.trustedTypes?.createPolicy("sanitised", { createHTML: (html) => html });
const waiting = [];

/** Texts that are asked for together go in one request. */
export function renderWhole(text) {
  if (!waiting.length) queueMicrotask(sendWaiting);
  return new Promise((resolve, reject) => waiting.push({ text, resolve, reject }));
}

export async function renderGrowing(text) {
  return (await api.post("/markdown", { texts: [text], growing: true })).data[0];
}

export function blocksOf(html) {
  const template = Object.assign(h("template"), { innerHTML: policy?.createHTML(html) ?? html });
  const content = document.adoptNode(template.content);
  content.querySelectorAll("pre").forEach(frameCode);
  content.querySelectorAll("table").forEach((table) => wrap(table, h(".scrolls", { tabindex: 0 })));
  content.querySelectorAll("a[href]").forEach((link) => (link.title = link.href));
  content.querySelectorAll("a.picture").forEach(namePicture);
  return [...content.children];
}

export function namePicture(link) {
  link.prepend(icon("picture"));
  if (link.hostname) link.append(h("small", `Open at ${link.hostname}`));
  return link;
}

function frameCode(pre) {
  const copy = copyButton("Copy code", () => pre.textContent.replace(/\n$/, ""));
  pre.tabIndex = 0;
  wrap(pre, h(".code", h(".code-head", h("span", pre.dataset.language || "text"), copy)));
}

function wrap(element, wrapper) {
  element.replaceWith(wrapper);
  wrapper.append(element);
}

function sendWaiting() {
  while (waiting.length) {
    let size = 0;
    const fitting = waiting.findIndex(
      ({ text }, index) => (size += text.length) > LARGEST_BATCH || index === MOST_TEXTS,
    );
    const batch = waiting.splice(0, fitting < 0 ? waiting.length : Math.max(fitting, 1));
    api.post("/markdown", { texts: batch.map(({ text }) => text) }).then(
      ({ data }) => batch.forEach(({ resolve }, index) => resolve(data[index])),
      (error) => batch.forEach(({ reject }) => reject(error)),
    );
  }
}
