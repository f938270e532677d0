// Whether the gateway can be reached. Any request may report that it cannot; this finds out when it can again.

import { sleep } from "./waiting.js";

export const connection = Object.assign(new EventTarget(), { isLost: false });

export async function reportLoss() {
  if (connection.isLost) return;
  change(true);
  do await sleep(1000);
  while (!(await answers()));
  change(false);
}

function change(isLost) {
  connection.isLost = isLost;
  connection.dispatchEvent(new Event(isLost ? "lost" : "mended"));
}

async function answers() {
  const response = await fetch("/health", { cache: "no-store", signal: AbortSignal.timeout(5000) }).catch(() => null);
  return Boolean(response?.ok);
}

addEventListener("offline", reportLoss);
