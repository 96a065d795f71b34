// The words beside the chart: one commit's values, and the list of what happened to a series.
"use strict";

const MOST_FAILURE_ROWS = 2;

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
    " ",
    mark.values && element("small", {}, mark.values),
  ];
}

function fittedAt({ levels, unit, isExact }, index) {
  const level = levels.find(({ first, last }) => first <= index && index <= last);
  if (!level || isExact) return [];
  const [value, low, high] = [level.value, level.low, level.high].map((each) => formatValue(each, unit, 3));
  return [element("div", { class: "quiet" }, `Fitted level: ${value} (${low} to ${high})`)];
}

function showReadout(commit, index, shown) {
  const byline = [commit.author, commit.day].filter(Boolean).join(", ");
  const values = shown.map((series, slot) => {
    const value = series.column[index];
    const unit = Object.hasOwn(SCALES, series.unit) ? "" : series.unit;
    const text = value == null ? "no value" : `${formatValue(value, series.unit, Object.hasOwn(SCALES, series.unit) ? 4 : 7)} ${unit}`;
    const label = element("span", { class: "quiet" }, series.label);
    return element("div", { class: "row" }, swatch(slot), element("strong", {}, text), label);
  });
  const marks = shown[0].marks.filter((mark) => mark.at === index);
  byId("readout").replaceChildren(
    element("p", {}, commitLink(commit), " ", commit.subject, " ", element("small", {}, byline)),
    ...values,
    ...fittedAt(shown[0], index),
    ...marks.map((mark) => element("div", {}, ...markText(mark))),
    ...shown[0].anchors.filter(({ at }) => at === index).map(({ text }) => element("div", {}, `○ ${text}`)),
  );
}

// Failures with no value between them are one row, so that they do not bury the steps.
function foldFailures(series) {
  const rows = [];
  for (const mark of series.marks) {
    const last = rows.findLast(({ type }) => type === "failure");
    const follows = last && series.column.slice(last.at, mark.at).every((value) => value == null);
    if (mark.type === "failure" && follows) Object.assign(last, { ...mark, start: last.start, count: last.count + 1 });
    else rows.push(mark.type === "failure" ? { ...mark, start: mark.at, count: 1 } : mark);
  }
  return rows;
}

// `zoom(first, last)` shows the commits of a row on the chart.
function listMarks(series, commits, zoom) {
  function row(mark) {
    const [start, commit] = [commits[mark.start ?? mark.at], commits[mark.at]];
    const text = mark.count > 1 ? mark.text.replace("Failed", `${mark.count} commits failed`) : mark.text;
    const button = element("button", { type: "button" }, "Zoom");
    button.addEventListener("click", () => zoom(mark.start ?? mark.at, mark.at));
    const range = start === commit ? [] : [commitLink(start), " to "];
    return element(
      "tr",
      {},
      element("td", { class: "name" }, ...markText({ ...mark, text })),
      element("td", { class: "name" }, ...range, commitLink(commit), " ", commit.subject),
      element("td", { class: "number quiet wide-only" }, commit.day),
      element("td", { class: "number" }, button),
    );
  }

  const marks = foldFailures(series).toReversed();
  const failures = marks.filter(({ type }) => type === "failure");
  const folded = failures.slice(MOST_FAILURE_ROWS);
  const body = byId("marks").querySelector("tbody");
  byId("marks").hidden = marks.length === 0;
  body.replaceChildren(...marks.filter((mark) => !folded.includes(mark)).map(row));
  if (folded.length === 0) return;
  const more = element("button", { type: "button" }, `Show ${folded.length} earlier ${folded.length > 1 ? "failures" : "failure"}`);
  more.addEventListener("click", () => (body.replaceChildren(...marks.map(row)), more.remove()));
  byId("marks").append(more);
}
