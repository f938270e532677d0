// One branch of a chat. Only its end is built at first, and earlier messages as they are scrolled to.

import { childrenIn, isActive, pathTo, tipOf } from "../chat/tree.js";
import { arrange, h } from "../lib/dom.js";
import { whole } from "../lib/format.js";
import { button, iconButton } from "../ui/controls.js";
import { MessageView } from "./message.js";

const BATCH = 30;
const NEAR = 60;

export class Transcript {
  #list = h(".messages", { role: "log", "aria-live": "off" }); // A reply is read out once, at its end.
  #earlier = button("", () => this.#showEarlier(), { kind: "quiet", hidden: true });
  #column = h(".column", this.#earlier, this.#list);
  #scroller = h(".scroller", { tabindex: 0, role: "region", "aria-label": "Conversation" }, this.#column);
  #jump = iconButton("bottom", "Go to the end", () => this.toEnd(), { class: "icon-button jump", hidden: true });
  element = h(".transcript", this.#scroller, this.#jump);
  #views = new Map();
  #isAtEnd = true;
  #scrolledTo = 0;
  #first = Infinity;
  #chat;
  #scene;

  /** Without `turns` it only shows. `showsHidden` adds what an auditor wants: hidden context, and takeovers. */
  constructor({ signal, turns, showsHidden = false }) {
    this.#scene = { turns, showsHidden, turnTo: (id) => this.#turnTo(id), toEnd: () => this.toEnd() };
    const sizes = new ResizeObserver(() => this.#isAtEnd && this.toEnd());
    const reaching = (entries) => entries.at(-1).isIntersecting && this.#showEarlier();
    const top = new IntersectionObserver(reaching, { root: this.#scroller, rootMargin: "600px" });
    sizes.observe(this.#column);
    sizes.observe(this.#scroller);
    top.observe(this.#earlier);
    this.#scroller.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    this.#list.addEventListener("click", ({ target }) => target.closest("summary") && this.#letGo());
    signal.addEventListener("abort", () => [sizes, top].forEach((observer) => observer.disconnect()));
  }

  /** Gives the messages of the branch. */
  show(chat) {
    const [path, children] = [pathTo(chat, chat.head), childrenIn(chat)];
    this.#chat = chat;
    Object.assign(this.#scene, { chatId: chat.id, widgets: widgetsOn(path) });
    if (path.length - this.#first > 4 * BATCH && this.#isAtEnd) this.#first = Infinity;
    this.#first = Math.max(Math.min(this.#first, path.length - BATCH), 0);
    const shown = path.slice(this.#first);
    this.#views = new Map(
      shown.map((each) => [each.id, this.#views.get(each.id) ?? new MessageView(each, this.#scene)]),
    );
    const placeOf = (each) => ({
      siblings: children.get(each.parent_id).map(({ id }) => id),
      isLast: each === path.at(-1),
    });
    arrange(
      this.#list,
      shown.map((each) => this.#views.get(each.id).update(each, placeOf(each))),
    );
    this.#earlier.hidden = this.#first === 0;
    if (this.#first) this.#earlier.textContent = `Show earlier (${whole(this.#first)} more)`;
    return path;
  }

  toEnd() {
    [this.#isAtEnd, this.#jump.hidden] = [true, true];
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#scrolledTo = this.#scroller.scrollTop;
  }

  /** Only a move upward lets go of the end: text that arrives moves the end away too. */
  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const left = scrollHeight - scrollTop - clientHeight;
    if (scrollTop < this.#scrolledTo && left > 2) this.#isAtEnd = false;
    else if (left < NEAR) this.#isAtEnd = true;
    [this.#scrolledTo, this.#jump.hidden] = [scrollTop, this.#isAtEnd || left < NEAR];
  }

  /** What the user unfolds should stay where it is, unless a reply is being followed. */
  #letGo() {
    this.#isAtEnd &&= isActive(this.#chat.messages.get(this.#chat.head));
  }

  #showEarlier() {
    const anchor = this.#list.firstChild;
    if (!anchor || !this.#first) return;
    const before = anchor.getBoundingClientRect().top;
    this.#first -= BATCH;
    this.show(this.#chat);
    this.#scroller.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  async #turnTo(id) {
    const [tip, label] = [tipOf(this.#chat, id), document.activeElement.ariaLabel];
    await this.#scene.turns?.turnTo(tip);
    this.#chat.head = tip;
    const at = pathTo(this.#chat, id).length - 1;
    [this.#first, this.#isAtEnd] = [Math.min(this.#first, at), false];
    this.show(this.#chat);
    const steps = [...this.#views.get(id).element.querySelectorAll(".branches button:enabled")];
    (steps.find((step) => step.ariaLabel === label) ?? steps[0]).focus();
  }
}

/** A widget shows its latest state, in the place of its first. */
function widgetsOn(path) {
  const widgets = new Map();
  for (const message of path) {
    for (const part of message.parts.filter(({ type }) => type === "widget")) {
      widgets.set(part.id, { first: widgets.get(part.id)?.first ?? part, latest: part, isGrowing: isActive(message) });
    }
  }
  return widgets;
}
