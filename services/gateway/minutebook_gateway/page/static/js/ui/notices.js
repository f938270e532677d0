// Passing words: a failure, a lost connection, and what only a screen reader is told.

import { connection } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { isAbort } from "../lib/waiting.js";
import { icon } from "./icons.js";

const notices = document.getElementById("notices");
const reconnecting = h(".notice", h("span.spinner"), "Connection lost. Reconnecting…");

/** The words must not stay in the page: they may be of a reply that is then withdrawn, or erased. */
export function announce(words) {
  if (document.ariaNotify) return document.ariaNotify(words);
  const line = document.getElementById("announcer").appendChild(h("p", words));
  setTimeout(() => line.remove(), 1000);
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
