// What is known of the box that is selected in the graph.

import { byId, html, show, table } from "./dom.js";
import { count, plural, rate } from "./format.js";

const LISTED = 100;

const LEG_COLUMNS = [
  { title: "Source" },
  { title: "Condition that the source applies" },
  { title: "Rate", numeric: true },
  { title: "Rows", numeric: true },
];

export function showDetails(box) {
  show(byId("details"), box && (box.members.length > 1 ? several(box) : one(box.members[0])));
}

function several({ id, kind, members }) {
  const hint = html("span", { class: "muted" }, "The list below now shows only these.");
  return html("header", {}, html("h3", {}, plural(members.length, kind)), hint, closer(id));
}

function one({ id, kind, name, node, state, via, view, counters, sources }) {
  const facts = [`${kind} on ${node}`, state, via && `via ${via}`, counters?.gaps > 0 && plural(counters.gaps, "gap")];
  return [
    html(
      "header",
      {},
      html("h3", {}, name),
      html("span", { class: "muted" }, facts.filter(Boolean).join(" · ")),
      kind === "republisher" && html("button", { class: "danger", "data-remove": name }, "Remove"),
      closer(id),
    ),
    html("p", {}, html("code", {}, `WHERE ${view}`)),
    sources.length > 0 && legs(sources),
  ];
}

function legs(sources) {
  const rows = sources.slice(0, LISTED).map((leg) => [
    html("button", { class: "link", "data-select": leg.id }, leg.name),
    html("code", { title: leg.where }, leg.where),
    rate(leg.rate),
    count(leg.rows),
  ]);
  const rest = sources.length > LISTED && html("p", { class: "muted" }, `${count(sources.length - LISTED)} more`);
  return html("div", { class: "scroll" }, table(LEG_COLUMNS, rows), rest);
}

const closer = (id) => html("button", { "data-select": id }, "Close");
