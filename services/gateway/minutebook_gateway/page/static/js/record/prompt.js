// What the model was given for one completion.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { folded } from "../transcript/calls.js";
import { showDialog } from "../ui/dialog.js";
import { load } from "../ui/states.js";
import { reason } from "./reason.js";

const data = (text) => h("pre.data", { tabindex: 0 }, text);

export function showPrompt(chatId, completionId) {
  const place = h(".stack");
  showDialog("Exact prompt", place, { wide: true, about: chatId });
  load(place, "No prompt to show", async () =>
    shown(await api.get(`/chats/${chatId}/completions/${completionId}/prompt`, { reason: reason() })),
  );
}

function shown({ model, seed, provenance, options, messages, text, request, exact }) {
  const json = (value) => data(JSON.stringify(value, (name, each) => each ?? undefined, 2));
  const origin = ["provider", "reported_model", "revision", "request_id"].map((name) => provenance?.[name]);
  return [
    h("p.aside", [model, ...origin, seed === null ? "no seed" : `seed ${seed}`].filter(Boolean).join(" · ")),
    exact ? null : h("p.aside", "This may differ from what was sent: the record cannot confirm the model's settings."),
    messages.map(({ role, name, parts }) => turn(name ? `${role} · ${name}` : role, parts.map(worded).join("\n"))),
    text && folded("As the chat template wrote it", data(text)),
    request ? folded("The whole request", json(request)) : folded("Options", json(options)),
  ];
}

function turn(role, text) {
  return h(".turn", h("small", role), data(text));
}

function worded(part) {
  return part.type === "text" ? part.text : JSON.stringify(part);
}
