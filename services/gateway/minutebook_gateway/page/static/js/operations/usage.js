// Tokens, cost and latency, by day.

import { api, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, day, DAY_LENGTH, duration, money, whole } from "../lib/format.js";
import { latestOnly } from "../lib/waiting.js";
import { iconButton, save, section, select, table } from "../ui/controls.js";
import { empty, load } from "../ui/states.js";
import { chart } from "./chart.js";

const PERIODS = [7, 30, 90].map((days) => [String(days), `Past ${days} days`]);
const MOST_SPENDERS = 8;

export function usageSection(signal) {
  const [place, nextSignal] = [h(".stack"), latestOnly(signal)];
  const refresh = () => load(place, "No usage to show", () => usage(days(), model.value, nextSignal()));
  const period = select(PERIODS, "30", { "aria-label": "Period", onchange: refresh });
  const model = select([["", "All models"]], "", { "aria-label": "Model", onchange: refresh });
  const days = () => lastDays(Number(period.value));
  const download = async () => {
    const query = { since: days()[0], model: model.value, format: "csv" };
    save(await (await request("GET", "/usage", { query })).blob(), "minutebook-usage.csv");
  };
  api.get("/models").then(
    ({ data }) => model.append(...data.map(({ id }) => new Option(id, id))),
    () => {},
  );
  refresh();
  return section("Usage", [model, period, iconButton("download", "Download as CSV", download)], place);
}

function lastDays(count) {
  const daysAgo = (days) => new Date(Date.now() - days * DAY_LENGTH).toISOString().slice(0, 10);
  return Array.from({ length: count }, (_, index) => daysAgo(count - 1 - index));
}

async function usage(days, model, signal) {
  const read = async (path) => (await api.get(path, { since: days[0], model }, { signal })).data;
  const [spending, latency] = await Promise.all([read("/usage"), read("/latency")]);
  if (!spending.length) return empty("pulse", "Nothing has been used", "No completion ended in this period.");
  return [h(".charts", spendingCharts(days, spending), latencyCharts(days, latency)), spenders(spending)];
}

const sum = (rows, name) => rows.reduce((total, row) => total + (row[name] ?? 0), 0);

function costOf(rows) {
  const unpriced = sum(rows, "unpriced");
  if (unpriced === sum(rows, "completions")) return "Unpriced";
  return money(sum(rows, "cost")) + (unpriced ? ` + ${whole(unpriced)} unpriced` : "");
}

function spendingCharts(days, rows) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  const series = (label, name) => ({ label, values: days.map((date) => sum(byDay.get(date) ?? [], name)) });
  const tokens = sum(rows, "input_tokens") + sum(rows, "output_tokens");
  const isUnpriced = (date) => byDay.get(date)?.every((row) => row.cost === null);
  const costs = days.map((date) => (isUnpriced(date) ? null : sum(byDay.get(date) ?? [], "cost")));
  return [
    chart(
      "Tokens",
      compact(tokens),
      days,
      [series("Input", "input_tokens"), series("Output", "output_tokens")],
      compact,
      "bars",
    ),
    chart("Cost", costOf(rows), days, [{ label: "Cost", values: costs }], money, "bars"),
  ];
}

function latencyCharts(days, rows) {
  const byDay = new Map(rows.map((row) => [row.day, row]));
  const series = (label, name) => ({ label, values: days.map((date) => byDay.get(date)?.[name] ?? null) });
  const of = (title, name) => {
    const latest = rows.length ? `${duration(rows.at(-1)[`${name}_p50`])} on ${day(rows.at(-1).day)}` : "No output yet";
    return chart(
      title,
      latest,
      days,
      [series("Median", `${name}_p50`), series("95th percentile", `${name}_p95`)],
      duration,
      "lines",
    );
  };
  return [of("Latency to first output", "first_output"), of("Latency to the end", "whole")];
}

function spenders(rows) {
  const totals = [...Map.groupBy(rows, (row) => `${row.account_id} ${row.person_id}`).values()].map((own) => ({
    who: [own[0].account ?? own[0].account_id, own[0].person ?? own[0].person_id].filter(Boolean).join(" · "),
    completions: sum(own, "completions"),
    tokens: sum(own, "input_tokens") + sum(own, "output_tokens"),
    cost: costOf(own),
  }));
  const most = totals.sort((one, other) => other.tokens - one.tokens).slice(0, MOST_SPENDERS);
  const row = ({ who, completions, tokens, cost }) => [h("span.grow", who), whole(completions), whole(tokens), cost];
  return table("Who uses most", ["Who uses most", "Completions", "Tokens", "Cost"], most.map(row));
}
