// The front page's table of every series: search, sort, and rows added a page at a time.
"use strict";

const ROWS_A_PAGE = 100;
const SPARK_TOP = 35;

// `heights` holds one base-36 digit a point.
function sparkline(heights) {
  const digits = [...(heights.length === 1 ? heights + heights : heights)];
  const points = digits.map((digit, x) => `${x},${SPARK_TOP - parseInt(digit, 36)}`);
  const newest = points.slice(-1);
  const box = `0 0 ${Math.max(points.length - 1, 1)} ${SPARK_TOP}`;
  return element(
    "svg",
    { class: "spark", viewBox: box, preserveAspectRatio: "none", "aria-hidden": "true" },
    element("polyline", { points: points.join(" ") }),
    element("polyline", { class: "newest", points: [...newest, ...newest].join(" ") }),
  );
}

function catalogRow(entry) {
  const state = entry.state ? pill(entry.tone, entry.state) : "";
  const link = element(entry.id ? "a" : "span", entry.id && { href: `series.html#id=${entry.id}` }, ...breakable(entry.benchmark));
  const change = { class: `number ${entry.kind ? `toned ${entry.kind}` : "quiet"}` };
  return element(
    "tr",
    {},
    element("td", {}, link, " ", state, element("small", {}, [entry.title, entry.place].filter(Boolean).join(" · "))),
    element("td", {}, sparkline(entry.spark)),
    element("td", { class: "number wide-only" }, entry.latest_text),
    element("td", change, entry.change_text || "–"),
    element("td", { class: "number quiet wide-only" }, entry.noise_text),
  );
}

// Entries without the value come last, whichever way the column is sorted.
function sorted(entries, column, descending) {
  const names = new Intl.Collator("en", { numeric: true });
  const compare = column === "benchmark" ? names.compare : (a, b) => a - b;
  const known = entries.filter((entry) => entry[column] != null);
  known.sort((a, b) => compare(a[column], b[column]) * (descending ? -1 : 1));
  return [...known, ...entries.filter((entry) => entry[column] == null)];
}

function startCatalog(entries) {
  const headers = [...document.querySelectorAll("#catalog th[data-column]")];
  const rows = document.querySelector("#catalog tbody");
  let view, matching;

  function addRows() {
    rows.append(...matching.slice(rows.childElementCount, Number(view.rows) || ROWS_A_PAGE).map(catalogRow));
    const left = matching.length - rows.childElementCount;
    byId("more").hidden = left === 0;
    byId("more").textContent = `Show more (${left.toLocaleString("en")} left)`;
  }

  function show() {
    const found = entries.filter(({ benchmark, title, keywords, state }) =>
      matchesWords(`${benchmark} ${title} ${keywords} ${state}`, view.q ?? ""),
    );
    matching = sorted(found.filter((entry) => view.retired || !entry.retired), view.sort, view.down);
    for (const header of headers) {
      const order = view.down ? "descending" : "ascending";
      header.ariaSort = header.dataset.column === view.sort ? order : null;
    }
    byId("count").textContent = `${matching.length.toLocaleString("en")} series`;
    const hidden = view.q ? found.length - matching.length : 0;
    byId("no-match").hidden = matching.length + hidden > 0;
    byId("retired-matches").hidden = hidden === 0;
    byId("retired-matches").firstChild.textContent = `${hidden.toLocaleString("en")} retired series ${hidden === 1 ? "matches" : "match"}.`;
    rows.replaceChildren();
    addRows();
  }

  function change(fields) {
    writeView(Object.assign(view, { rows: "" }, fields));
    show();
  }

  function restore() {
    view = readView();
    byId("search").value = view.q ?? "";
    byId("retired").checked = Boolean(view.retired);
    show();
  }

  for (const header of headers) {
    const sort = header.dataset.column;
    header.querySelector("button").addEventListener("click", () => {
      const down = view.sort === sort ? !view.down : sort !== "benchmark";
      change({ sort, down: down ? "1" : "" });
    });
  }
  byId("search").addEventListener("input", ({ target }) => change({ q: target.value }));
  byId("retired").addEventListener("change", ({ target }) => change({ retired: target.checked ? "1" : "" }));
  byId("more").addEventListener("click", () => {
    writeView(Object.assign(view, { rows: rows.childElementCount + ROWS_A_PAGE }));
    addRows();
  });
  byId("retired-matches").querySelector("button").addEventListener("click", () => byId("retired").click());
  addEventListener("hashchange", restore);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  restore();
  enableControls(byId("catalog").closest("section"));
}

for (const holder of document.querySelectorAll("[data-spark]")) {
  holder.replaceWith(sparkline(holder.dataset.spark));
}
if (byId("catalog")) loadData("catalog").then(startCatalog);
