// Server-sent events, read with `fetch`, since EventSource could send the credential only in the address.

import { Refusal, request, unreachable } from "./api.js";

const SILENCE = 25_000; // The gateway says something every ten seconds.

/** Yields each frame's `id`, `event` and parsed `data`. */
export async function* frames(method, path, { signal, ...options }) {
  const hangUp = new AbortController();
  const response = await request(method, path, {
    ...options,
    headers: { accept: "text/event-stream" },
    signal: AbortSignal.any([signal, hangUp.signal]),
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", text; (text = await read(reader, hangUp, signal)) !== undefined;) {
      const whole = (rest + text).split("\n\n");
      rest = whole.pop();
      for (const frame of whole.map(parsed).filter(({ data }) => data)) {
        signal.throwIfAborted();
        if (frame.event === "error") throw refusalOf(frame.data.error);
        yield frame;
      }
    }
  } finally {
    hangUp.abort();
  }
}

async function read(reader, hangUp, signal) {
  const watchdog = setTimeout(() => hangUp.abort(), SILENCE);
  try {
    return (await reader.read()).value;
  } catch {
    signal.throwIfAborted();
    throw unreachable();
  } finally {
    clearTimeout(watchdog);
  }
}

function parsed(frame) {
  const fields = Object.fromEntries(frame.split("\n").map((line) => line.match(/^([^:]*):? ?(.*)$/s).slice(1)));
  return { ...fields, data: fields.data && JSON.parse(fields.data) };
}

function refusalOf(problem) {
  return new Refusal(["unavailable", "interrupted"].includes(problem.code) ? 503 : 500, problem);
}
