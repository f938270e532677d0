// Why an auditor is looking. It lasts as long as the tab, and goes with each look into the record.

import { recall, remember } from "../lib/stored.js";
import { field } from "../ui/controls.js";

export const reason = () => recall("reason", "sessionStorage") ?? "";

export const giveReason = (words) => remember("reason", words, "sessionStorage");

export function reasonField(attributes) {
  return field("Reason", "reason", {
    value: reason(),
    maxlength: 1000,
    placeholder: "A case or a ticket",
    ...attributes,
  });
}
