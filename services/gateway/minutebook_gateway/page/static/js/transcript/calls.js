// A tool call: what was asked, how it went, and what it needs from the user.

import { h } from "../lib/dom.js";
import { prettyJson } from "../lib/format.js";
import { badge, button, field } from "../ui/controls.js";
import { whenSubmitted } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";
import { file, picture } from "./files.js";

const ENDINGS = {
  failed: ["Failed", "bad"],
  timed_out: ["Timed out", "bad"],
  unknown: ["Outcome unknown", "warn"],
  denied: ["Denied", "warn"],
  cancelled: ["Cancelled"],
  waiting: ["Waiting", "warn"],
};

export function folded(summary, ...content) {
  return h("details.fold", h("summary", summary, h("span.twist", icon("right"))), h(".fold-body", content));
}

export function toolCall(part, call, result, chatId) {
  const ending = ENDINGS[call?.status];
  const symbol = call?.status === "running" ? h("span.spinner") : icon("tool");
  const progress = call?.status === "running" && call.progress && h("span.grow", call.progress);
  const summary = [
    symbol,
    call?.status === "done" && "Used",
    h("code", part.name),
    progress,
    ending && badge(...ending),
  ];
  return folded(summary, h("small", "Arguments"), data(part.arguments), result && toolResult(result, chatId));
}

export function toolResult({ content, is_error: isError }, chatId) {
  const shown = (part) =>
    part.type === "text" ? data(part.text) : (part.type === "image" ? picture : file)(part, chatId);
  return [h("small", isError ? "Error" : "Result"), content.map(shown)];
}

/** `answer(input)` gives the call what it awaits. */
export function request(part, call, answer) {
  const { title, content, read, verb, other } = REQUESTS[call.awaits](part, call);
  const problem = h("p.problem", { role: "alert" });
  const decline = button(other.verb, () => answer(other.read(new FormData(form))));
  const buttons = h(".row.end", decline, h("button.button.primary", verb));
  const heading = h("p.request-title", { role: "alert" }, title);
  const form = h("form.request.stack", heading, content, problem, buttons);
  whenSubmitted(form, problem, () => answer(read(new FormData(form))));
  return form;
}

const REQUESTS = {
  approval: (part) => ({
    title: ["Allow ", h("code", part.name), " to run?"],
    content: data(part.arguments),
    verb: "Approve",
    read: () => ({ approval: true }),
    other: { verb: "Deny", read: () => ({ approval: false }) },
  }),
  answers: (part, { questions }) => ({
    title: questions.length > 1 ? "A few questions for you" : "A question for you",
    content: questions.map(question),
    verb: "Answer",
    read: (form) => ({ answers: Object.fromEntries(questions.map((each) => [each.id, answersTo(each, form)])) }),
    other: { verb: "Skip", read: () => ({ answers: {} }) },
  }),
  result: (part) => ({
    title: [h("code", part.name), " runs on your side. What did it give?"],
    content: [data(part.arguments), field("Result", "result", { tag: "textarea", rows: 2 })],
    verb: "Give the result",
    read: (form) => ({ result: form.get("result") }),
    other: { verb: "It failed", read: (form) => ({ result: form.get("result") || "It failed.", is_error: true }) },
  }),
};

function question({ id, question: words, options, multiple }) {
  const type = multiple ? "checkbox" : "radio";
  const choices = options.map((value) => h("label.option", h("input", { type, name: id, value }), value));
  const label = options.length ? "Something else" : "Your answer";
  const own = h("input", { name: `${id}-own`, "aria-label": label, placeholder: label, autocomplete: "off" });
  return h("fieldset", h("legend", words), choices, own);
}

function answersTo({ id, multiple }, form) {
  const [own, chosen] = [form.get(`${id}-own`).trim(), form.getAll(id)];
  return own ? [...(multiple ? chosen : []), own] : chosen;
}

function data(text) {
  return h("pre.data", { tabindex: 0 }, prettyJson(text));
}
