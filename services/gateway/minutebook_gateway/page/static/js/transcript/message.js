// One message: its parts, how its reply ended, and what can be done with it.

import { growingBox } from "../chat/composer.js";
import { isActive, isWaiting, remaining, textOf } from "../chat/tree.js";
import { arrange, h, remembering } from "../lib/dom.js";
import { clock, counted, moment, shortened } from "../lib/format.js";
import { acting, button, copyButton, iconButton } from "../ui/controls.js";
import { icon } from "../ui/icons.js";
import { folded } from "./calls.js";
import { sources } from "./files.js";
import { partView } from "./parts.js";

const LONG = 500;
const SPEAKERS = {
  user: "The user",
  assistant: "The assistant",
  system: "System",
  developer: "Developer",
  tool: "Tool",
};

export class MessageView {
  #parts = new Map();
  #kept = Object.fromEntries(
    ["heading", "words", "sources", "ending", "foot", "next"].map((name) => [name, remembering()]),
  );
  #typing = h(".typing", { role: "img", "aria-label": "Writing" }, h("span"), h("span"), h("span"));
  #editor = null;
  #scene;
  #message;
  #place;

  constructor(message, scene) {
    this.#scene = scene;
    this.element = h(`article.message.${message.role}`);
  }

  /** `place` has the ids of its `siblings`, itself among them, and whether it `isLast`. */
  update(whole = this.#message, place = this.#place) {
    const message = this.#scene.showsHidden ? whole : remaining(whole);
    [this.#message, this.#place] = [message, place];
    const { role, reply, parts } = message;
    const [kept, isSpoken] = [this.#kept, role === "assistant"];
    const ending = remaining(whole).isGone ? ["mild", "This was deleted."] : endingOf(reply);
    const citations = parts.filter(({ type }) => type === "citation");
    const isSilent = isActive(message) && !isWaiting(message) && !["text", "reasoning"].includes(parts.at(-1)?.type);
    const followUps = place.isLast && this.#scene.turns ? (reply?.follow_ups ?? []) : [];
    this.element.classList.toggle("last", place.isLast);
    arrange(
      this.element,
      kept.heading(role, () => h(["user", "assistant"].includes(role) ? "h2.unseen" : "h2.speaker", SPEAKERS[role])),
      parts.map((part, index) => (isSpoken || part.type !== "text") && this.#part(part, index)),
      this.#editor ?? (!isSpoken && kept.words(textOf(parts), () => bubble(textOf(parts), role))),
      isSilent && this.#typing,
      kept.sources(citations, () => sources(citations)),
      kept.ending([ending, this.#takeovers], () => [this.#takeovers.map(takeover), note(ending)]),
      !this.#editor && kept.foot([place.siblings, reply?.status, message.edited], () => this.#foot()),
      kept.next(followUps, () =>
        followUps.map((words) => button(words, () => this.#scene.turns.send(words), { kind: "follow-up" })),
      ),
    );
    return this.element;
  }

  get #takeovers() {
    const completions = (this.#scene.showsHidden && this.#message.reply?.completions) || [];
    return completions.flatMap((each) => (each.outcome?.claims ?? each.claims ?? []).slice(1));
  }

  #part(part, index) {
    const key = `${index} ${part.type}`;
    if (!this.#parts.has(key)) this.#parts.set(key, partView(part.type, this.#scene));
    return this.#parts.get(key)(part, this.#message, index);
  }

  #foot() {
    const [message, { turns }] = [this.#message, this.#scene];
    if (isActive(message)) return this.#branches();
    const canRegenerate = turns && message.role === "assistant" && message.parent_id;
    return h(
      ".message-foot",
      this.#branches(),
      copyButton("Copy", () => textOf(this.#message.parts)),
      turns && message.role === "user" && iconButton("edit", "Edit", () => this.#edit(), { "data-edits": true }),
      canRegenerate && iconButton("retry", "Regenerate", () => turns.regenerate(this.#message).then(this.#scene.toEnd)),
      h("small", { title: moment(message.created_at) }, factsOf(message)),
    );
  }

  #branches() {
    const { siblings } = this.#place;
    const at = siblings.indexOf(this.#message.id);
    const step = (symbol, label, id) => iconButton(symbol, label, () => this.#scene.turnTo(id), { disabled: !id });
    const steps = [step("left", "Previous branch", siblings[at - 1]), step("right", "Next branch", siblings[at + 1])];
    return siblings.length > 1 && h(".branches", steps[0], h("span", `${at + 1} / ${siblings.length}`), steps[1]);
  }

  #edit() {
    const close = () => {
      this.#editor = null;
      this.update().querySelector("[data-edits]")?.focus();
    };
    const save = acting(async () => {
      if (!box.value.trim()) return;
      await this.#scene.turns.edit(this.#message, box.value);
      this.#scene.toEnd();
      close();
    });
    const box = growingBox({ "aria-label": "New wording", onkeydown: ({ key }) => key === "Escape" && close() }, save);
    box.value = textOf(this.#message.parts);
    this.#editor = h(".editor", box, h(".row.end", button("Cancel", close), button("Save", save, { kind: "primary" })));
    this.update();
    box.dispatchEvent(new Event("input"));
    box.focus();
  }
}

/** A program's instructions can run to pages, and are not what its user came to read. */
function bubble(text, role) {
  const element = text && h(".bubble.plain", { dir: "auto" }, text);
  return role !== "user" && text.length > LONG ? folded(h("span.grow", shortened(text, 80)), element) : element;
}

function factsOf({ reply, edited }) {
  const tokens = reply?.completions.reduce((sum, { outcome }) => sum + (outcome?.usage.output_tokens ?? 0), 0);
  const last = reply?.completions.at(-1);
  const model = last?.fallback_from ? `${last.model}, in place of ${last.fallback_from}` : reply?.model;
  return [model, tokens && counted(tokens, "token"), edited && "edited"].filter(Boolean).join(" · ");
}

const CUT_SHORT = {
  length: "The reply reached its limit of length.",
  context_full: "The reply filled the model's context.",
  content_filter: "The model's own filter ended this reply.",
  refusal: "The model refused to answer.",
  paused: "The model paused before it had finished.",
};

function endingOf(reply) {
  const outcome = reply?.completions.at(-1)?.outcome;
  if (reply?.retraction) return ["bad", `The guardrail “${reply.retraction.guardrail}” withdrew this reply.`];
  if (reply?.status === "failed") return ["bad", outcome?.problem?.message ?? failureOf(reply)];
  if (reply?.status === "cancelled") return ["mild", "Stopped before the end."];
  return outcome?.reason in CUT_SHORT ? ["mild", CUT_SHORT[outcome.reason]] : null;
}

function failureOf({ calls }) {
  return calls.find(({ action }) => action)?.details.error ?? "This reply failed.";
}

function note(ending) {
  return ending && h(`p.note.${ending[0]}`, icon("alert"), ending[1]);
}

function takeover({ worker, at }) {
  return h("p.note.warn", icon("swap"), `Taken over by ${worker} at ${clock(at)}`);
}
