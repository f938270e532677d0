// What stands in for content: while it loads, when there is none, and when it failed.

import { connection } from "../lib/connection.js";
import { fill, h } from "../lib/dom.js";
import { isAbort } from "../lib/waiting.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

export function loading(lines = 4) {
  return h(
    ".skeleton",
    { role: "progressbar", "aria-label": "Loading" },
    Array.from({ length: lines }, () => h("div")),
  );
}

export function empty(symbol, title, words, ...actions) {
  return h(".state", h(".state-icon", icon(symbol)), h("p.state-title", title), words && h("p", words), actions);
}

/** A state that is news, and so is read out. Its `tone` is "good" or "bad". */
export function outcome(tone, title, words, ...actions) {
  const state = empty(tone === "good" ? "verified" : "alert", title, words, ...actions);
  state.classList.add(tone);
  state.setAttribute("role", "alert");
  return state;
}

/** After a lost connection, it tries again by itself. */
export function failed(title, error, retry) {
  const state = outcome("bad", title, error.message, retry && button("Try again", retry, { symbol: "retry" }));
  if (retry && connection.isLost) {
    connection.addEventListener("mended", () => state.isConnected && retry(), { once: true });
  }
  return state;
}

/** Fills `place` with what `build` gives, showing each state on the way. */
export async function load(place, title, build) {
  if (!place.firstChild) fill(place, loading());
  try {
    fill(place, await build());
  } catch (error) {
    if (!isAbort(error))
      fill(
        place,
        failed(title, error, () => load(fill(place), title, build)),
      );
  }
}
