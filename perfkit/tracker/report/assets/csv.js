// The shown series as a CSV file, in the columns that `perfkit alerts --csv` reads.
"use strict";

function csvCell(value) {
  if (typeof value === "number") return String(value);
  // A spreadsheet runs a cell that begins like a formula, unless an apostrophe marks it as text.
  const text = /^(\s*[=+\-@]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

// The last column carries the events, failures, exclusions and paired runs, so that the file gives the same steps.
function csvText(shown, commits) {
  const header = ["benchmark", "machine", "environment", "commit", "date", "value", "unit", "subject", "perfkit"];
  const rows = commits.flatMap(({ hash, date = "", subject = "" }, index) =>
    shown
      .filter((series) => series.column[index] != null || series.annotations[index])
      .map(({ benchmark, machine, environment, column, unit, annotations }) => [
        benchmark, machine, environment, hash, date, column[index] ?? "", unit, subject, annotations[index] ?? "",
      ]),
  );
  return `${[header.join(","), ...rows.map((row) => row.map(csvCell).join(","))].join("\r\n")}\r\n`;
}

function downloadCsv(shown, commits) {
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob([`\ufeff${csvText(shown, commits)}`], { type: "text/csv" });
  const name = shown[0].benchmark.replace(/[^\w.]+/g, "-").replace(/^[-.]+|[-.]+$/g, "").slice(0, 100);
  element("a", { href: URL.createObjectURL(file), download: `${name || "series"}.csv` }).click();
}
