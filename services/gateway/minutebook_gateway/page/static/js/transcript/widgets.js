// Widgets, from a short list of node types. No property of a node becomes an attribute, a style or a class as it is.

import { h } from "../lib/dom.js";
import { acting, badge, button, copyButton } from "../ui/controls.js";
import { picture } from "./files.js";
import { Prose } from "./prose.js";

const DEEPEST = 32;
const TONES = new Map([
  ["success", "good"],
  ["danger", "bad"],
  ["warning", "warn"],
  ["info", "accent"],
]);

const words = (value) => (["string", "number"].includes(typeof value) ? String(value) : "");
const group = (selector) => (node, inside) => h(selector, inside);
const text = (selector) => (node) => h(selector, words(node.value));

const NODES = {
  Basic: group(".widget-column"),
  Card: (node, inside, scene) => h(".widget-card", inside, footer(node, scene)),
  ListView: group(".widget-card.widget-list"),
  ListViewItem: (node, inside, scene) =>
    node.onClickAction ? h("button.widget-row", clicking(node.onClickAction, scene), inside) : h(".widget-row", inside),
  Box: (node, inside) => h(node.direction === "row" ? ".widget-row" : ".widget-column", inside),
  Col: group(".widget-column"),
  Row: group(".widget-row"),
  Title: text("p.widget-title"),
  Text: text("p.plain"),
  Label: text("p"),
  Caption: text("small"),
  Markdown: (node, inside, scene, place) => scene.prose(place).set(words(node.value), scene.isGrowing),
  Badge: (node) => badge(words(node.label), TONES.get(node.color)),
  Divider: () => h("hr"),
  Spacer: () => h("span.grow"),
  Icon: () => null,
  Image: (node, inside, scene) => picture({ url: words(node.src), name: words(node.alt) }, scene.chatId),
  Button: (node, inside, scene) => actionButton(node.label, node.onClickAction, scene, node.style === "primary"),
};

/** Gives a function that draws each state of one widget. Without `act`, its buttons do nothing. */
export function widget(chatId, act) {
  const proses = new Map();
  const prose = (place) => proses.get(place) ?? proses.set(place, new Prose()).get(place);
  return ({ id, tree, copy_text: copyText }, isGrowing) => {
    const take = act && ((action) => act({ type: words(action.type), payload: action.payload, widget_id: id }));
    const scene = { chatId, isGrowing, prose, take };
    return h(".widget", drawn(tree, scene, []), copyText && copyButton("Copy widget", () => copyText));
  };
}

function drawn(node, scene, place) {
  if (typeof node?.type !== "string" || place.length > DEEPEST) return null;
  const inside = [node.children ?? []].flat().map((child, index) => drawn(child, scene, [...place, index]));
  if (Object.hasOwn(NODES, node.type)) return NODES[node.type](node, inside, scene, place.join());
  return inside.length ? h(".widget-column", inside) : h("small", `This page cannot show a ${node.type.slice(0, 40)}.`);
}

function footer({ confirm, cancel }, scene) {
  const buttons = [cancel, confirm].map(
    (each) => each && actionButton(each.label, each.action, scene, each === confirm),
  );
  return (confirm || cancel) && h(".row.end", buttons);
}

function actionButton(label, action, scene, isPrimary) {
  const { disabled } = clicking(action, scene);
  return button(words(label) || "Go", () => scene.take(action), { kind: isPrimary ? "primary" : "plain", disabled });
}

function clicking(action, { take }) {
  return { disabled: !take || !action || action.handler === "client", onclick: acting(() => take(action)) };
}
