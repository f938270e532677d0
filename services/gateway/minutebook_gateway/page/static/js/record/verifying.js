// Verifies the whole record: every chain, key and seal, and the views.

import { h } from "../lib/dom.js";
import { frames } from "../lib/events.js";
import { counted, whole } from "../lib/format.js";
import { table } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { empty, load } from "../ui/states.js";

export function verifyRecord() {
  const [bar, stop] = [h("progress", { "aria-label": "Verifying" }), new AbortController()];
  const place = h("div", h(".stack", h("p.aside", "Checking every chain, key and seal…"), bar));
  showDialog("Verify the record", place).addEventListener("close", () => stop.abort());
  load(place, "It could not be verified", async () => {
    for await (const { event, data } of frames("POST", "/verify", { body: {}, signal: stop.signal })) {
      if (event === "result") return verdict(data);
      if (data.total) Object.assign(bar, { max: data.total, value: data.done });
    }
    throw new Error("The check ended without a result.");
  });
}

function verdict({ intact, entries, seals, sealed, findings, notes }) {
  const size = `${counted(entries, "entry", "entries")} and ${counted(seals, "seal")}, sealed up to ${whole(sealed)}.`;
  const rows = findings.map(({ subject, store, message }) => [h("code", subject ?? store), message]);
  return [
    intact ? empty("verified", "The record is intact", size) : empty("alert", "The record is damaged", size),
    !intact && table("Damage", ["Where", "What"], rows),
    notes.map((note) => h("p.aside", note)),
  ];
}
