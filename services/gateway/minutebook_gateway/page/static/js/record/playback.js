// Plays a chat on from one of its events. The gateway sends it all at once, with its times, and the pace is kept here.

import { fold } from "../chat/fold.js";
import { frames } from "../lib/events.js";
import { sleep } from "../lib/waiting.js";
import { reason } from "./reason.js";

export const AT_ONCE = 1e6;
const LONGEST_GAP = { betweenEvents: 1000, inAReply: 10_000 };

/** `standingAt(number)` gives the chat then. `show(chat, number)` is called for each change. */
export async function play({ chatId, from, until, speed, standingAt, show, signal }) {
  const query = { speed: AT_ONCE, at: until, reason: reason() };
  const pacer = new Pacer(speed, signal);
  let [chat, passed] = [await standingAt(from, signal), 0];
  show(chat, from);
  for await (const { data } of frames("GET", `/chats/${chatId}/replay/live`, { query, signal })) {
    const { type, event, time, number } = data;
    if (passed >= from) {
      await pacer.reach(time, number ? LONGEST_GAP.betweenEvents : LONGEST_GAP.inAReply);
      if (type === "CompletionClaimed") noteClaim(chat, event);
      else if (!fold(chat, type, event, time) && number) chat = await standingAt(number, signal);
      show(chat, number ?? passed);
    }
    passed = number ?? passed;
  }
}

function noteClaim(chat, { reply_id: replyId, completion_id: id, worker, at }) {
  const completion = chat?.messages.get(replyId)?.reply.completions.find((each) => each.id === id);
  if (completion) completion.claims = [...(completion.claims ?? []), { worker, at }];
}

/** Each moment is due at its own distance from the start, so that the time taken to draw does not add up. */
class Pacer {
  #due;
  #last;

  constructor(speed, signal) {
    Object.assign(this, { speed, signal });
  }

  async reach(time, longest) {
    const at = Math.max(Date.parse(time), this.#last ?? 0);
    this.#due = (this.#due ?? performance.now()) + Math.min(at - (this.#last ?? at), longest) / this.speed();
    this.#last = at;
    if (this.#due > performance.now()) await sleep(this.#due - performance.now(), this.signal);
  }
}
