// What the owner of a chat can ask of the gateway.

import { api } from "../lib/api.js";
import { newId } from "../lib/dom.js";
import { shortened } from "../lib/format.js";

export class Turns {
  #choices;
  #uploaded = new WeakMap();
  #unanswered = new Map();

  constructor(chatId, choices) {
    this.chatId = chatId;
    this.#choices = choices;
  }

  async send(text, files = []) {
    const title = shortened(text, 60) || shortened(files[0].name, 60);
    this.chatId ??= (await this.#once("/chats", { title })).id;
    const parts = await Promise.all(files.map((file) => this.#upload(file)));
    return this.#start("messages", { content: [...(text.trim() ? [{ type: "text", text }] : []), ...parts] });
  }

  /** An edit is a sibling of the message, so the old branch stays. */
  edit(message, text) {
    const others = message.parts.filter(({ type }) => type !== "text" && type !== "mention");
    return this.#start("messages", { parent_id: message.parent_id, content: [{ type: "text", text }, ...others] });
  }

  regenerate(message) {
    return this.#start("replies", { parent_id: message.parent_id });
  }

  act(action) {
    return this.#start("actions", { action });
  }

  turnTo(messageId) {
    return api.put(`/chats/${this.chatId}/head`, { message_id: messageId });
  }

  stop(message) {
    return api.post(`/chats/${this.chatId}/replies/${message.id}/cancel`);
  }

  answer(message, call, input) {
    return api.post(`/chats/${this.chatId}/replies/${message.id}/calls/${call.id}/input`, input);
  }

  #start(route, body) {
    return this.#once(`/chats/${this.chatId}/${route}`, { ...body, ...this.#choices.asked });
  }

  /** A request whose answer was lost keeps its key, so that sending it again cannot double it. */
  async #once(path, body) {
    const request = JSON.stringify([path, body]);
    if (!this.#unanswered.has(request)) this.#unanswered.set(request, newId());
    const answer = await api.post(path, body, { headers: { "idempotency-key": this.#unanswered.get(request) } });
    this.#unanswered.clear();
    return answer;
  }

  async #upload(file) {
    const form = new FormData();
    form.append("file", file);
    if (!this.#uploaded.has(file)) this.#uploaded.set(file, await api.post(`/chats/${this.chatId}/files`, form));
    return this.#uploaded.get(file);
  }
}
