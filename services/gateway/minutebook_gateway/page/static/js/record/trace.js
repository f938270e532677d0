// Shows where a text or a file went, and holds or erases it there. What is traced is never stored, not even in the tab.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, moment, nameOr, whole } from "../lib/format.js";
import { hasRole } from "../lib/session.js";
import { namer, ownerOf } from "../organisation/directory.js";
import { libraryChanged } from "../shell/filing.js";
import { badge, button, field, save, section, table, valuesOf } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { empty, load } from "../ui/states.js";
import { giveReason, reasonField } from "./reason.js";

const STATES = { other_branch: "On another branch", edited: "Edited out", deleted: "Deleted", unshown: "Not shown" };

export default function traceView({ main, name, signal }) {
  const results = h(".results");
  const form = h(
    "form.filters.tracing",
    field("Text", "text", { autocomplete: "off", spellcheck: "false", placeholder: "A password or a phrase" }),
    field("Or a file", "file", { type: "file" }),
    reasonField({ required: true }),
    h("button.button.primary", "Trace"),
  );
  const showReceipt = (done) => done && fill(results, receipt(done));

  async function trace({ text, file, reason }) {
    const request = { reason, ...(text && { text }), ...(file.name && { file: await base64Of(file) }) };
    const post = (path, more) => api.post(path, { ...request, ...more }, { signal });
    if (!hasRole("auditor")) return planned(await post("/traces/erasures", { dry_run: true }), request, showReceipt);
    const report = await post("/traces");
    return found(report, await namer(report.things.map(ownerOf), signal), request, showReceipt);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = valuesOf(form);
    giveReason(values.reason.trim());
    load(fill(results), "The trace failed", () => trace(values));
  });
  name("Trace");
  const introduction = "Where did it go? The trace is recorded with your reason, but what you trace is never stored.";
  fill(main, h(".sheet", h(".sheet-body", h("p.aside", introduction), form, results)));
}

function base64Of(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
  });
}

function found({ chats, things, providers, not_searched: notSearched }, whoIs, request, showReceipt) {
  const gaps = section("Not searched", null, list(notSearched));
  if (!chats.length && !things.length) return [empty("search", "It was not found"), gaps];
  const hold = button("Hold all", () => askToHold(request).then(showReceipt), { symbol: "lock" });
  const tableOf = (title, headings, rows) => rows.length > 0 && section(title, null, table(title, headings, rows));
  return [
    section(`In ${counted(chats.length, "chat")} and ${counted(things.length, "other place")}`, hold),
    tableOf("Chats", ["Chat", "Who", "Since", "Where"], chats.map(chatRow)),
    tableOf(
      "Files and settings",
      ["What", "Owner", "Since", "Collections"],
      things.map((thing) => thingRow(thing, whoIs)),
    ),
    tableOf("Providers", ["Model", "Provider", "Requests", "First", "Last"], providers.map(providerRow)),
    gaps,
  ];
}

function chatRow(chat) {
  const marks = [chat.deleted && badge("Deleted"), chat.copy_of && badge("Copy")];
  const within = ({ role, within, state }) =>
    [`${role ?? "chat"}: ${within.join(", ").replaceAll("_", " ")}`, STATES[state]].filter(Boolean).join(" · ");
  const places = [
    ...chat.messages.map(within),
    ...chat.tool_calls.map(({ name, got }) => `${got ? "Given to" : "Came from"} the tool ${name}`),
    ...chat.shares.map(({ reader_ids: ids }) => `Shared with ${ids ? counted(ids.length, "reader") : "anyone"}`),
    ...chat.providers.map(({ model }) => `Sent to ${model}`),
  ];
  return [
    h(".row", h("a", { href: `/record/${chat.id}` }, h("code", chat.id)), marks),
    h("span.grow", [nameOr(chat.account, chat.account_id), ...chat.people].join(" · ")),
    moment(chat.first_at),
    [...new Set(places)].map((place) => h("div", place)),
  ];
}

function thingRow(thing, whoIs) {
  const { kind, id, name, at, collection_ids: ids, collection_names: names } = thing;
  const owner = thing.owner.startsWith("acct_") ? whoIs(ownerOf(thing)) : "A group";
  const collections = ids.map((each) => h("div", names[each] ?? h("code", each)));
  return [h(".row", badge(kind), name ?? h("code", id)), owner, moment(at), collections];
}

function providerRow({ model, provider, host, requests, first_at: first, last_at: last }) {
  return [model, [provider, host].filter(Boolean).join(" at "), whole(requests), moment(first), moment(last)];
}

function askToHold(request) {
  const submit = () => api.post("/traces/holds", request);
  const words = h("p", "None of these chats and files can then be erased, or expire.");
  return ask("Hold them all?", words, { verb: "Place the hold", submit });
}

/** An admin may not read chats, and so is given only numbers. */
function planned(plan, request, showReceipt) {
  const total = plan.erased + plan.held + plan.left;
  if (!total) return empty("search", "It was not found");
  const erase = button("Erase all", () => askToErase(plan, request).then(showReceipt), { symbol: "trash" });
  return section(`In ${counted(total, "place")}`, plan.erased > 0 && erase, h("p", remainder(plan)));
}

function askToErase({ erased, needs_approval: needsApproval }, request) {
  const wholeChats = h("input", { type: "checkbox" });
  const fields = [
    h("p", "This erases it from ", h("strong", counted(erased, "place")), ". It cannot be undone."),
    needsApproval && h("p", "A second person must approve it first."),
    h("label.option", wholeChats, "Erase the rest of each chat too"),
  ];
  const submit = () =>
    api.post("/traces/erasures", { ...request, whole_chats: wholeChats.checked }).finally(libraryChanged);
  return ask("Erase for good?", fields, { verb: "Erase for good", danger: true, submit });
}

function receipt(done) {
  const download = () => save(new Blob([done.receipt]), "minutebook-receipt.jsonl");
  const title = hasRole("auditor")
    ? `Held ${counted(done.held, "place")}`
    : `Erased from ${counted(done.erased, "place")}`;
  const words = [hasRole("admin") && remainder(done), "The receipt is not kept here, so download it now."];
  return [
    section(
      title,
      button("Download the receipt", download, { symbol: "download" }),
      h("p", words.filter(Boolean).join(" ")),
    ),
    section("Out of reach", null, list(done.out_of_reach.map(({ what }) => what))),
  ];
}

function remainder({ held, left }) {
  const words = [
    held > 0 && `A hold keeps it in ${counted(held, "place")}.`,
    left > 0 && `No erasure can reach it in ${counted(left, "place")}, such as an assistant's instructions.`,
  ];
  return words.filter(Boolean).join(" ") || "No hold keeps it, and an erasure can reach each of these places.";
}

function list(lines) {
  return h(
    "ul",
    lines.map((line) => h("li", line)),
  );
}
