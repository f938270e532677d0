// Finds out that a chat has been erased, so that whatever holds its words drops them. It asks in the background too.

import { api } from "./api.js";

const EVERY = 3000;
const MOST_IDS = 1000;
const PATIENCE = 20_000;

const holders = new Set();
let isAsking = false;

/** `held()` gives the ids of the chats whose words the caller has. `drop(ids)` is given those that are erased. */
export function whenErased(held, drop, signal) {
  if (signal?.aborted) return;
  const holder = { held, drop };
  holders.add(holder);
  signal?.addEventListener("abort", () => holders.delete(holder));
}

export async function lookForErasures() {
  if (isAsking) return;
  isAsking = true;
  try {
    const ids = [...new Set([...holders].flatMap(({ held }) => held()))].filter(Boolean);
    while (ids.length) {
      const signal = AbortSignal.timeout(PATIENCE);
      const answer = await api.post("/erased", { chats: ids.splice(0, MOST_IDS) }, { signal }).catch(() => null);
      if (!answer) return; // The next round asks again.
      dropAll(new Set(answer.chats));
    }
  } finally {
    isAsking = false;
  }
}

function dropAll(erased) {
  for (const { held, drop } of [...holders]) {
    const ids = held().filter((id) => erased.has(id));
    if (ids.length) drop(ids);
  }
}

setInterval(lookForErasures, EVERY);
document.addEventListener("visibilitychange", lookForErasures);
