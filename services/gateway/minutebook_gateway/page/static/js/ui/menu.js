// A menu that opens from a button, and is worked with the arrow keys.

import { h } from "../lib/dom.js";
import { acting } from "./controls.js";
import { icon } from "./icons.js";

const GAP = 6;

/** `items()` gives `{ label, action }`, each with any of `symbol`, `hint`, `danger`, `checked`, `several`; or "-". */
export function withMenu(opener, items) {
  Object.assign(opener, { ariaHasPopup: "menu", ariaExpanded: "false" });
  let wasOpen = false; // The press itself closes an open menu, before its click arrives.
  opener.addEventListener("pointerdown", () => (wasOpen = opener.ariaExpanded === "true"));
  opener.addEventListener("click", () => {
    if (!wasOpen) open(opener, items().filter(Boolean));
    wasOpen = false;
  });
  return opener;
}

export function moreButton(label, items, attributes) {
  return withMenu(h("button.icon-button", { "aria-label": label, title: label, ...attributes }, icon("more")), items);
}

function open(opener, items) {
  const menu = h(".menu", { role: "menu", popover: "auto", onkeydown: (event) => steer(event, menu) });
  menu.append(...items.map((item) => (item === "-" ? h("hr") : entry(item, menu))));
  menu.addEventListener("toggle", ({ newState }) => {
    opener.ariaExpanded = String(newState === "open");
    if (newState === "closed") menu.remove();
  });
  document.body.append(menu);
  menu.showPopover();
  place(menu, opener.getBoundingClientRect());
  (menu.querySelector("[role=menuitemradio][aria-checked=true]") ?? menu.querySelector("button"))?.focus();
}

function entry({ label, action, symbol, hint, danger, checked, several }, menu) {
  const role = checked === undefined ? "menuitem" : several ? "menuitemcheckbox" : "menuitemradio";
  const onclick = acting(() => {
    if (several) element.ariaChecked = String(element.ariaChecked !== "true");
    else menu.hidePopover();
    return action(element.ariaChecked === "true");
  });
  const element = h(
    danger ? "button.bad" : "button",
    { role, onclick, tabindex: -1, "aria-checked": checked?.toString() },
    symbol && icon(symbol),
    h("span.grow", label, hint && h("small", hint)),
    checked !== undefined && h("span.tick", icon("check")),
  );
  return element;
}

function steer(event, menu) {
  const entries = [...menu.querySelectorAll("button")];
  const at = entries.indexOf(document.activeElement);
  const next = { ArrowDown: (at + 1) % entries.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
  if (event.key === "Tab") menu.hidePopover();
  if (next === undefined) return;
  event.preventDefault();
  entries.at(next).focus();
}

function place(menu, opener) {
  const { offsetWidth: width, offsetHeight: height } = menu;
  const fitsBelow = opener.bottom + height + 2 * GAP < innerHeight;
  menu.style.top = `${Math.max(fitsBelow ? opener.bottom + GAP : opener.top - height - GAP, GAP)}px`;
  menu.style.left = `${Math.max(Math.min(opener.left, innerWidth - width - 2 * GAP), GAP)}px`;
}
