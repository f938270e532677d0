// An event of the record, in a few words.

import { textOf } from "../chat/tree.js";
import { counted, shortened } from "../lib/format.js";

const kindsIn = (parts) => [...new Set(parts.map(({ type }) => type.replace("_", " ")))].join(", ");
const said = ({ parts }) => textOf(parts) || kindsIn(parts);

const GISTS = {
  ChatCreated: ({ door }) => `Through ${door}`,
  ChatTitled: ({ title }) => title,
  MessageAdded: (event) => `${event.role}: ${said(event)}`,
  MessageEdited: ({ text }) => text,
  ReplyStarted: ({ model }) => model,
  CompletionRequested: ({ model, purpose }) => `${model}, for ${purpose === "answer" ? "an answer" : purpose}`,
  CompletionEnded: ({ reason, usage }) => `${counted(usage.output_tokens, "token")}, ${reason.replace("_", " ")}`,
  CancelRequested: ({ reason }) => reason.replace("_", " "),
  ReplyEnded: ({ status }) => status,
  ReplyRetracted: ({ guardrail }) => guardrail,
  InputRequested: ({ awaits }) => awaits,
  InputGiven: ({ approved }) => ({ true: "approved", false: "denied" })[approved],
  ToolCallEnded: ({ ending }) => ending,
  CheckEnded: ({ verdict }) => verdict,
  Erased: ({ cause, reason }) => reason || cause,
};

export function nameOf({ type }) {
  return type.replace(/(?<=.)[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
}

export function gistOf({ type, event, erased }) {
  return erased ? "Its content is erased" : shortened(GISTS[type]?.(event) ?? "", 80);
}

export function takeoversIn({ event }) {
  return (event.claims ?? []).slice(1);
}
