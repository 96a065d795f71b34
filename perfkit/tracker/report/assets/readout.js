// The words beside the chart: one commit's values, and the list of what happened to a series.
"use strict";

function commitLink(commit) {
  const hash = element("code", {}, commit.short);
  return commit.url ? element("a", { href: commit.url, rel: "noreferrer" }, hash) : hash;
}

function markText(mark) {
  const href = `${ROOT}incidents/${mark.incident}.html`;
  return [
    element("span", { class: `toned ${mark.tone}`, "aria-hidden": "true" }, `${mark.sign} `),
    mark.incident ? element("a", { href }, mark.text) : mark.text,
    " ",
    mark.status && pill(mark.status, mark.status),
  ];
}

function showReadout(commit, index, shown) {
  const byline = [commit.author, commit.day].filter(Boolean).join(", ");
  const values = shown.map((series, slot) => {
    const value = series.column[index];
    const unit = Object.hasOwn(SCALES, series.unit) ? "" : series.unit;
    const text = value == null ? "no value" : `${formatValue(value, series.unit)} ${unit}`;
    const label = element("span", { class: "quiet" }, series.label);
    return element("div", { class: "row" }, swatch(slot), element("strong", {}, text), label);
  });
  const marks = shown[0].marks.filter((mark) => mark.at === index);
  byId("readout").replaceChildren(
    element("p", {}, commitLink(commit), " ", commit.subject, " ", element("small", {}, byline)),
    ...values,
    ...marks.map((mark) => element("div", {}, ...markText(mark))),
  );
}

function listMarks(series, commits) {
  const rows = series.marks.toReversed().map((mark) => {
    const commit = commits[mark.at];
    return element(
      "tr",
      {},
      element("td", { class: "name" }, ...markText(mark)),
      element("td", { class: "name" }, commitLink(commit), " ", commit.subject),
      element("td", { class: "number quiet wide-only" }, commit.day),
    );
  });
  byId("marks").hidden = rows.length === 0;
  byId("marks").querySelector("tbody").replaceChildren(...rows);
}
