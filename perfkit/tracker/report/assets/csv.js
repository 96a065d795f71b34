// The shown series as a CSV file, in the columns that `perfkit alerts --csv` reads.
"use strict";

function csvCell(value) {
  if (typeof value === "number") return String(value);
  // A spreadsheet runs a cell that begins like a formula, unless an apostrophe marks it as text.
  const text = /^(\s*[=+\-@]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function downloadCsv(shown, commits) {
  const header = ["benchmark", "machine", "environment", "commit", "date", "value", "unit", "subject"];
  const rows = commits.flatMap(({ hash, date = "", subject = "" }, index) =>
    shown
      .filter((series) => series.column[index] != null)
      .map(({ benchmark, machine, environment, column, unit }) => [
        benchmark, machine, environment, hash, date, column[index], unit, subject,
      ]),
  );
  const lines = [header.join(","), ...rows.map((row) => row.map(csvCell).join(","))];
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const file = new Blob([`\ufeff${lines.join("\r\n")}\r\n`], { type: "text/csv" });
  const name = shown[0].benchmark.replace(/[^\w.]+/g, "-").replace(/^[-.]+|[-.]+$/g, "").slice(0, 100);
  element("a", { href: URL.createObjectURL(file), download: `${name || "series"}.csv` }).click();
}
