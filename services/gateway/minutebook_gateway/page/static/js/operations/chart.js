// A small chart over days, of stacked bars or of lines. A screen reader gets the same figures as a table.

import { h, svg } from "../lib/dom.js";
import { day } from "../lib/format.js";

/** Each series has a `label`, and `values` for the days. In lines, null is a gap. */
export function chart(title, headline, days, series, format, kind) {
  const heights = days.map((_, at) => series.map(({ values }) => values[at] ?? 0));
  const top = roundedUp(Math.max(...heights.map((own) => (kind === "bars" ? total(own) : Math.max(...own)))));
  const marks = (kind === "bars" ? bars : lines)(series, (value) => 100 - (100 * value) / top);
  const box = { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: "none" };
  const legend = series.length > 1 && series.map(({ label }, index) => h(`small.key.series-${index}`, label));
  return h(
    "figure.chart",
    h("figcaption", h("div", h("small", title), h("strong", headline)), h(".row", legend)),
    h(
      ".plot",
      { "aria-hidden": "true" },
      h(
        ".scale",
        [top, top / 2, 0].map((value) => h("small", value ? format(value) : "0")),
      ),
      svg(
        "svg",
        box,
        svg("path", { class: "grid", d: [0, 50, 100].map((y) => `M0 ${y}H${days.length}`).join("") }),
        marks,
        tips(days, series, format),
      ),
      h(
        ".days",
        [days[0], days.at(-1)].map((date) => h("small", day(date))),
      ),
    ),
    h(".unseen", figures(days, series, format)),
  );
}

const total = (values) => values.reduce((sum, value) => sum + value, 0);

function roundedUp(value) {
  if (value <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function bars(series, y) {
  return series.map(({ values }, index) =>
    values.map((value, at) => {
      const below = total(series.slice(0, index).map((lower) => lower.values[at]));
      const place = { x: at + 0.15, width: 0.7, y: y(below + value), height: y(below) - y(below + value) };
      return value > 0 && svg("rect", { class: `series-${index}`, ...place });
    }),
  );
}

function lines(series, y) {
  return series.map(({ values }, index) => {
    const points = values.map((value, at) => value !== null && `${at + 0.5} ${y(value)}`);
    const line = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : "")).join("");
    const dots = points.map((point) => (point ? `M${point}h0` : "")).join("");
    return svg("g", { class: `series-${index}` }, svg("path", { d: line }), svg("path", { class: "dots", d: dots }));
  });
}

function tips(days, series, format) {
  return days.map((date, at) => {
    const known = series.filter(({ values }) => values[at] !== null);
    const words = [day(date), ...known.map(({ label, values }) => `${label}: ${format(values[at])}`)].join("\n");
    return svg("rect", { class: "tip", x: at, width: 1, height: 100 }, svg("title", words));
  });
}

function figures(days, series, format) {
  const row = (date, at) =>
    series.some(({ values }) => values[at]) &&
    h(
      "tr",
      h("th", day(date)),
      series.map(({ values }) => h("td", format(values[at]))),
    );
  return h(
    "table",
    h(
      "tr",
      h("th", "Day"),
      series.map(({ label }) => h("th", label)),
    ),
    days.map(row),
  );
}
