// Passing words: a failure, a lost connection, and what only a screen reader is told.

import { connection } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { isAbort } from "../lib/waiting.js";
import { icon } from "./icons.js";

const notices = document.getElementById("notices");
const reconnecting = h(".notice", h("span.spinner"), "Connection lost. Reconnecting…");

export function announce(words) {
  document.getElementById("announcer").replaceChildren(h("p", words));
}

export function tell(words) {
  show(h(".notice", icon("check"), words), 4000);
}

export function complain(error) {
  if (!isAbort(error)) show(h(".notice.bad", { role: "alert" }, icon("alert"), error.message), 8000);
}

function show(notice, milliseconds) {
  notice.addEventListener("click", () => notice.remove());
  notices.append(notice);
  setTimeout(() => notice.remove(), milliseconds);
}

connection.addEventListener("lost", () => notices.prepend(reconnecting));
connection.addEventListener("mended", () => {
  reconnecting.remove();
  announce("Connected again");
});
