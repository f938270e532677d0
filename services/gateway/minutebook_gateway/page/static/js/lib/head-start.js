// Asks for the chat that the address names at once, while the rest of the page is still loading.

import { api } from "./api.js";
import { linkedKey } from "./session.js";
import { recall } from "./stored.js";

const [chatId, token] = [location.pathname.match(/^\/chats\/([\w-]+)$/)?.[1], linkedKey ?? recall("token")];
let asked = chatId && token && api.get(`/chats/${chatId}`, {}, { token }).catch(() => null);

/** Gives that chat, once, or else nothing. However old it is, its cursor leads to the present. */
export function headStart(id) {
  const chat = id === chatId && token === recall("token") ? asked : null;
  asked = null;
  return chat;
}
