// What is running now, and what has been used.

import { fill, h } from "../lib/dom.js";
import { badge } from "../ui/controls.js";
import { livePanels } from "./live.js";
import { usageSection } from "./usage.js";

export default function operationsView({ main, tools, name, signal }) {
  const standing = h("span");
  const live = livePanels(signal, (isLive) =>
    fill(standing, isLive ? badge([h("span.beacon"), "Live"], "accent") : badge("Not live", "warn")),
  );
  name("Operations");
  fill(tools, standing);
  fill(main, h(".sheet", h(".sheet-body", live.work, usageSection(signal), live.processes)));
}
