// Waits that end early, by throwing, when their signal is aborted.

export function sleep(milliseconds, signal) {
  return abortable(new Promise((resolve) => setTimeout(resolve, milliseconds)), signal);
}

export function nextEvent(target, name, signal) {
  return abortable(new Promise((resolve) => target.addEventListener(name, resolve, { once: true, signal })), signal);
}

/** A tab in the background holds no connection, since a browser has only six for all its tabs. */
export async function untilSeen(signal) {
  while (document.hidden) await nextEvent(document, "visibilitychange", signal);
}

/** Gives a function that makes a new signal, and aborts the one before. */
export function latestOnly(parent) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return parent ? AbortSignal.any([parent, controller.signal]) : controller.signal;
  };
}

export const isAbort = (error) => error?.name === "AbortError";

function abortable(promise, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort);
    promise.then(resolve).finally(() => signal?.removeEventListener("abort", abort));
  });
}
