// Shows the rows of a result.

import { byId, html, show, table } from "../dom.js";
import { clip, count, plural } from "../format.js";
import { isNumeric } from "./result.js";

/** The most characters of a value that go into the page. */
const LONGEST = 1000;

export function showRows({ columns, rows }) {
  const titles = columns.map((column) => ({ title: column.name, numeric: isNumeric(column) }));
  show(byId("rows"), table(titles, rows.map((row) => columns.map((column) => cell(row[column.name], column)))));
}

/** Such as `1,200 rows, of which the newest 200 are shown`. */
export function describeRows({ size, rows, isLive, changes, overflowed }) {
  const all = `${overflowed ? "Over " : ""}${plural(size, "row")}${changes ? " now" : ""}`;
  if (rows.length === size) return all;
  return `${all}, of which the ${isLive && !changes ? "newest" : "first"} ${count(rows.length)} are shown`;
}

/** What is rounded or cut short is whole in the tooltip. */
function cell(value, { type }) {
  if (value === null) return html("span", { class: "muted" }, "NULL");
  if (type === "SIGNAL") return html("span", {}, `${plural(value.samples.length, "sample")} at ${value.rate} Hz`);
  const text = clip(String(value), LONGEST);
  const isFraction = type === "DOUBLE" && typeof value === "number" && Math.abs(value) < 1e6;
  return html("span", { title: text }, isFraction ? String(Number(value.toPrecision(7))) : text);
}
