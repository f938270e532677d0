// A text in Markdown. While it grows, only its last block is rendered again. What has no rendering yet shows as it is.

import { h } from "../lib/dom.js";
import { sleep } from "../lib/waiting.js";
import { blocksOf, LONGEST, renderGrowing, renderWhole } from "./markdown.js";

const LONG_BLOCK = 2000;
const SLOW_TO_LAY_OUT = 20_000;
const CHARACTERS_A_MILLISECOND = 25;
const SHORTEST_REST = 40;
const RUN = 40;

export class Prose {
  element = h(".prose", { dir: "auto" });
  #raw = h("span.raw", new Text());
  #text = "";
  #isGrowing = false;
  #isWorking = false;
  #hasFailed = false;
  #shown = { text: "", settled: 0, open: [], isWhole: false };

  set(text, isGrowing) {
    if (text === this.#text && isGrowing === this.#isGrowing) return this.element;
    if (!text.startsWith(this.#text) || (this.#shown.isWhole && text !== this.#text)) this.#forget();
    [this.#text, this.#isGrowing] = [text, isGrowing];
    this.#showRaw();
    if (!this.#isWorking) this.#work();
    return this.element;
  }

  #forget() {
    this.#shown = { text: "", settled: 0, open: [], isWhole: false };
    this.element.replaceChildren();
  }

  /** One request is in flight at a time. The longer the last block, the rarer they are, so the work stays bounded. */
  async #work() {
    this.#isWorking = true;
    while (this.#isBehind) {
      const failure = await this.#render().catch((error) => error);
      this.#hasFailed = Boolean(failure);
      this.#showRaw();
      if (!failure) await this.#rest();
      else if (failure.mayPass && this.element.isConnected) await sleep(1000);
      else break;
    }
    this.#isWorking = false;
  }

  async #rest() {
    const due = performance.now() + this.#openLength / CHARACTERS_A_MILLISECOND;
    while (this.#isGrowing && performance.now() <= due) await sleep(SHORTEST_REST);
  }

  get #isBehind() {
    if (this.#text.length > LONGEST) return false;
    return this.#shown.text !== this.#text || !(this.#isGrowing || this.#shown.isWhole);
  }

  get #openLength() {
    return this.#text.length - this.#shown.settled;
  }

  get #openCode() {
    return this.#shown.open.at(-1)?.querySelector(":scope > pre");
  }

  /** Long code is rendered by whole lines. What follows is then a block of its own, which is cheap to lay out. */
  get #renderable() {
    const isLongCode = this.#isGrowing && this.#openLength > LONG_BLOCK && this.#openCode;
    return isLongCode ? this.#text.slice(0, this.#text.lastIndexOf("\n") + 1) : this.#text;
  }

  async #render() {
    const [text, shown, isGrowing] = [this.#renderable, this.#shown, this.#isGrowing];
    const start = isGrowing || !text.includes("]:") ? shown.settled : 0; // A link may be defined far from its use.
    const rendering = await (isGrowing ? renderGrowing : renderWhole)(text.slice(start));
    if (shown !== this.#shown) return;
    this.#raw.remove();
    if (isGrowing) this.#extend(text, rendering);
    else if (text === this.#text) this.#finish(text, rendering, start ? shown.open : this.#blocks);
  }

  #extend(text, { html, lines, open_html: openHtml }) {
    const open = blocksOf(openHtml);
    this.#shown.open.forEach((block) => block.remove());
    blocksOf(html).forEach((block) => this.#settle(block));
    this.element.append(...open);
    this.#shown = { text, settled: pastLines(text, this.#shown.settled, lines), open, isWhole: false };
  }

  /** A long text's blocks go in runs. The browser skips a whole run at once, so a frame's work hardly grows. */
  #settle(block) {
    const last = this.element.lastElementChild;
    if (this.element.childElementCount < RUN) this.element.append(block);
    else if (last.matches(".run") && last.childElementCount < RUN) last.append(block);
    else this.element.append(h(".run", block));
  }

  get #blocks() {
    return [...this.element.children].flatMap((child) => (child.matches(".run") ? [...child.children] : child));
  }

  /** Blocks that are the same as before stay, with whatever is selected in them. */
  #finish(text, { html }, before) {
    const blocks = blocksOf(html);
    before.slice(blocks.length).forEach((block) => block.remove());
    blocks.forEach((block, index) => {
      if (!before[index]) this.#settle(block);
      else if (!before[index].isEqualNode(block)) before[index].replaceWith(block);
    });
    this.#shown = { text, settled: text.length, open: [], isWhole: true };
  }

  /** After a short block the rendering comes within a moment, and raw marks would only flicker. */
  #showRaw() {
    const isDue = !this.#shown.text || !this.#isGrowing || this.#hasFailed || this.#openLength > LONG_BLOCK;
    if (!isDue || this.#text === this.#shown.text) return this.#raw.remove();
    const [last, code] = [this.#shown.open.at(-1), this.#openCode];
    // A paragraph's rendering drops the spaces at its end.
    rewrite(this.#raw.firstChild, this.#text.slice((code ? this.#shown.text : this.#shown.text.trimEnd()).length));
    const place = code ?? (last?.matches("p") && this.#openLength < SLOW_TO_LAY_OUT ? last : this.element);
    if (this.#raw.parentNode !== place) place.append(this.#raw);
  }
}

/** Where text is only added, the browser keeps the lines that it has laid out. */
function rewrite(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

function pastLines(text, start, lines) {
  const ends = Object.assign(/\r\n?|\n/g, { lastIndex: start });
  while (lines-- > 0) ends.exec(text);
  return ends.lastIndex;
}
