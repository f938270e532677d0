// Follows one chat: reads it, and then its events from that point. After any break it goes on from the last cursor.

import { api } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { frames } from "../lib/events.js";
import { headStart } from "../lib/head-start.js";
import { isAbort, nextEvent, sleep, untilSeen } from "../lib/waiting.js";
import { fold } from "./fold.js";
import { indexed } from "./tree.js";

/** Calls `changed(chat, type)` after each event, with no type after a read. Ends only by throwing. */
export async function follow(chatId, signal, changed, troubled) {
  const place = { chat: null, cursor: null };
  for (;;) {
    try {
      if (!place.cursor) {
        place.chat = indexed((await headStart(chatId)) || (await api.get(`/chats/${chatId}`, {}, { signal })));
        signal.throwIfAborted();
        place.cursor = place.chat.cursor;
        changed(place.chat);
      }
      await untilSeen(signal);
      await listen(place, signal, changed);
    } catch (error) {
      signal.throwIfAborted();
      if (isAbort(error)) continue;
      if (["interrupted", "events_expired"].includes(error.code)) place.cursor = null; // The log may have gone back.
      else if (!error.mayPass) throw error;
      troubled(error);
      await (connection.isLost ? nextEvent(connection, "mended", signal) : sleep(2000, signal));
    }
  }
}

async function listen(place, signal, changed) {
  const pause = new AbortController();
  const until = { signal: AbortSignal.any([signal, pause.signal]) };
  document.addEventListener("visibilitychange", () => pause.abort(), until);
  connection.addEventListener("lost", () => setTimeout(() => pause.abort()), until);
  try {
    const stream = frames("GET", `/chats/${place.chat.id}/events`, { query: { cursor: place.cursor }, ...until });
    for await (const { id, event: type, data } of stream) {
      place.cursor = fold(place.chat, type, data, data.envelope?.time) ? id : null;
      if (!place.cursor) return;
      changed(place.chat, type);
    }
    await sleep(250, signal);
  } finally {
    pause.abort();
  }
}
