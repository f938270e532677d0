// Verifies the whole record: every chain, key and seal, and the views.

import { h } from "../lib/dom.js";
import { frames } from "../lib/events.js";
import { counted, whole } from "../lib/format.js";
import { showDialog } from "../ui/dialog.js";
import { load, outcome } from "../ui/states.js";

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
  const finding = ({ subject, store, message }) => h("li.data", h("code", subject ?? store), h("p", message));
  return h(
    ".stack",
    intact ? outcome("good", "The record is intact", size) : outcome("bad", "The record is damaged", size),
    !intact && h("ul.stack", { "aria-label": "Damage" }, findings.map(finding)),
    notes.map((note) => h("small", note)),
  );
}
