// Draws each kind of part. A kind gives a function that is called with every later state of its part.

import { isActive } from "../chat/tree.js";
import { h, remembering } from "../lib/dom.js";
import { duration, secondsBetween } from "../lib/format.js";
import { icon } from "../ui/icons.js";
import { folded, request, toolCall, toolResult } from "./calls.js";
import { file, picture } from "./files.js";
import { Prose } from "./prose.js";
import { widget } from "./widgets.js";

/** `scene` has `chatId`, `widgets`, and `turns` if the chat can be changed. */
export function partView(type, scene) {
  return KINDS[type]?.(scene) ?? (() => null);
}

const KINDS = {
  text() {
    const prose = new Prose();
    return (part, message) => prose.set(part.text, isGrowing(part, message));
  },

  reasoning() {
    const [label, prose] = [h("span"), new Prose()];
    const element = folded(label, prose.element);
    let draw;
    element.addEventListener("toggle", () => draw());
    return (part, message, index) => {
      const isThinking = isGrowing(part, message);
      label.classList.toggle("shimmer", isThinking);
      label.textContent = isThinking ? "Thinking…" : thoughtFor(message, index);
      draw = () => element.open && prose.set(part.text, isThinking);
      draw();
      return element;
    };
  },

  tool_call({ chatId, turns }) {
    const [shown, asked] = [keepingOpen(), remembering()];
    return (part, message, index) => {
      const call = message.reply?.calls.find((each) => each.part_index === index);
      const result = message.parts.slice(index).find((each) => each.type === "tool_result" && each.call_id === part.id);
      if (call?.status === "waiting" && turns && isActive(message)) {
        return asked(call.id, () => request(part, call, (input) => turns.answer(message, call, input)));
      }
      return shown([part, call?.status, call?.progress, Boolean(result)], () => toolCall(part, call, result, chatId));
    };
  },

  tool_result({ chatId }) {
    const shown = remembering();
    const isAlone = (part, { parts }) => !parts.some(({ type, id }) => type === "tool_call" && id === part.call_id);
    const build = (part) => folded([icon("tool"), "A tool's result"], toolResult(part, chatId));
    return (part, message) => isAlone(part, message) && shown(part.call_id, () => build(part));
  },

  widget(scene) {
    const [draw, shown] = [widget(scene.chatId, scene.turns && ((action) => scene.turns.act(action))), remembering()];
    return (part, message) => {
      const { first, latest, isGrowing } = scene.widgets.get(part.id);
      return first === part && shown([latest, isGrowing], () => draw(latest, isGrowing));
    };
  },

  workflow() {
    const shown = keepingOpen();
    const task = ({ title, content, done }) =>
      h("li", done ? icon("check") : h("span.spinner"), h("div", title, h("small", content)));
    return (part) =>
      shown(part, () =>
        folded(part.summary ?? part.tasks.at(-1)?.title ?? "Working", h("ul.tasks", part.tasks.map(task))),
      );
  },

  image: ({ chatId }) => still((part) => picture(part, chatId)),
  file: ({ chatId }) => still((part) => file(part, chatId)),
  quote: () => still((part) => h("blockquote.plain", part.text)),
  summary: () => still((part) => folded("A summary of the chat so far", h("p.plain", part.text))),
  hidden_context: ({ showsHidden }) =>
    still((part) => showsHidden && folded("Hidden context", h("pre.data", part.text ?? JSON.stringify(part.content)))),
};

function still(build) {
  const shown = remembering();
  return (part) => shown(part.url?.slice(-200) ?? part, () => build(part));
}

function keepingOpen() {
  const shown = remembering();
  let last;
  return (facts, build) => (last = shown(facts, () => Object.assign(build(), { open: last?.open })));
}

function isGrowing(part, message) {
  return isActive(message) && part === message.parts.at(-1);
}

function thoughtFor(message, index) {
  const timings = message.reply?.completions.findLast((each) => each.first_part <= index)?.outcome?.timings;
  if (!timings?.reasoning_ended_at) return "Reasoning";
  const seconds = secondsBetween(timings.first_output_at, timings.reasoning_ended_at);
  return `Thought for ${seconds < 1 ? "a moment" : duration(seconds)}`;
}
