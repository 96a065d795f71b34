// A series' page: it ties the chart, its controls and the URL together.
"use strict";

const CONTEXT_POINTS = 8;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class SeriesPage {
  constructor(benchmark, own) {
    this.commits = benchmark.commits;
    this.own = own;
    this.others = benchmark.series.filter((series) => series !== own);
    this.chart = new HistoryChart(byId("chart"), this.commits, {
      zoom: (first, last) => this.zoomTo(first, last),
      point: (index) => this.read(index ?? this.view.selected),
    });
    this.tickOverlays = offerOverlays(own, this.others, (chosen) => this.overlay(chosen));
    this.describe();
    this.listen();
    this.restore();
  }

  describe() {
    document.title = `${this.own.benchmark} · ${document.title}`;
    byId("title").append(...breakable(this.own.benchmark));
    byId("about").textContent = printable(this.own.about);
    Object.assign(byId("pretty-name"), { textContent: printable(this.own.title), hidden: !this.own.title });
    listMarks(this.own, this.commits, (first, last) => this.zoomRound(first, last));
  }

  // Commits are named by hash in the URL, so that a link outlives the next night's run.
  restore() {
    const fields = readView();
    const gone = [];
    const indexOf = (key, otherwise) => {
      const index = this.commits.findIndex((commit) => commit.key === key);
      if (key && index < 0) gone.push(`commit ${key}`);
      return index < 0 ? otherwise : index;
    };
    const wanted = (fields.with ?? "").split(".").filter(Boolean);
    const overlaid = wanted.flatMap((id) => this.others.filter((series) => series.id === (perfkitData.moved[id] ?? id)));
    if (overlaid.length < wanted.length) gone.push("an overlaid series");
    const series = [this.own, ...overlaid.slice(0, MAX_OVERLAYS)];
    const whole = extentOf(series);
    let [first, last] = [indexOf(fields.from, whole.first), indexOf(fields.to, whole.last)];
    // A link may name commits at which only the benchmark's other series were measured.
    if (last < whole.first || first > whole.last) [first, last] = [whole.first, whole.last];
    this.view = {
      series,
      first,
      last: Math.max(first, last),
      selected: indexOf(fields.at, null),
      scale: ["log", "zero"].includes(fields.scale) ? fields.scale : "",
    };
    byId("gone").hidden = gone.length === 0;
    byId("gone").textContent = `The link names ${[...new Set(gone)].join(" and ")}, which this chart does not have, so the view may differ. A commit may have been rebased, or never measured here.`;
    this.draw();
  }

  remember() {
    const { series, first, last, selected, scale } = this.view;
    writeView({
      id: this.own.id,
      with: series.slice(1).map(({ id }) => id).join("."),
      from: this.isZoomed && this.commits[first].key,
      to: this.isZoomed && this.commits[last].key,
      at: this.commits[selected]?.key,
      scale,
    });
  }

  change(fields) {
    Object.assign(this.view, fields);
    this.remember();
    this.draw();
  }

  overlay(chosen) {
    const series = [this.own, ...chosen];
    const keepsZoom = this.isZoomed && hasValues({ ...this.view, series });
    this.change({ series, ...(keepsZoom ? {} : extentOf(series)) });
  }

  draw() {
    const { series, first, last, scale, selected } = this.view;
    this.chart.show(this.view);
    this.tickOverlays(series.slice(1));
    byId("scale").value = scale;
    byId("range").textContent = `${last - first + 1} ${first === last ? "commit" : "commits"}`;
    byId("zoom-all").disabled = !this.isZoomed;
    this.read(selected);
  }

  get whole() {
    return extentOf(this.view.series);
  }

  get isZoomed() {
    return this.view.first !== this.whole.first || this.view.last !== this.whole.last;
  }

  get newest() {
    return this.own.at.at(-1);
  }

  read(index) {
    const shown = index ?? this.newest;
    showReadout(this.commits[shown], shown, this.view.series);
  }

  zoomTo(first, last) {
    const { whole } = this;
    const span = Math.min(Math.max(last - first, 1), whole.last - whole.first);
    const start = clamp(first, whole.first, whole.last - span);
    this.change({ first: start, last: start + span });
  }

  zoomRound(first, last) {
    const before = this.own.at.filter((index) => index < first).slice(-CONTEXT_POINTS);
    const after = this.own.at.filter((index) => index > last).slice(0, CONTEXT_POINTS);
    this.view.selected = last;
    this.zoomTo(before[0] ?? first, after.at(-1) ?? last);
    byId("chart").focus();
  }

  zoomBy(factor) {
    const { first, last, selected } = this.view;
    const span = Math.ceil((last - first) * factor);
    const start = (selected ?? clamp(this.newest, first, last)) - Math.floor(span / 2);
    this.zoomTo(start, start + span);
  }

  select(wanted) {
    const index = clamp(wanted, this.whole.first, this.whole.last);
    const { first, last } = this.view;
    this.chart.select(index);
    const shift = index - clamp(index, first, last);
    if (shift !== 0) this.zoomTo(first + shift, last + shift);
    this.remember();
    this.read(index);
  }

  listen() {
    const current = () => this.view.selected ?? this.newest;
    const showAll = () => this.zoomTo(0, Infinity);
    const keys = {
      ArrowLeft: () => this.select(this.own.at.findLast((index) => index < current()) ?? current()),
      ArrowRight: () => this.select(this.own.at.find((index) => index > current()) ?? current()),
      Home: () => this.select(this.own.at[0]),
      End: () => this.select(this.newest),
      "+": () => this.zoomBy(0.5),
      "-": () => this.zoomBy(2),
      0: showAll,
    };
    const chart = byId("chart");
    chart.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
    chart.addEventListener("click", (event) => {
      const { plot } = this.chart;
      const left = event.clientX - plot.over.getBoundingClientRect().left;
      this.select(clamp(plot.posToIdx(left), this.view.first, this.view.last));
    });
    chart.addEventListener("dblclick", showAll);
    byId("zoom-in").addEventListener("click", keys["+"]);
    byId("zoom-out").addEventListener("click", keys["-"]);
    byId("zoom-all").addEventListener("click", showAll);
    byId("scale").addEventListener("change", ({ target }) => this.change({ scale: target.value }));
    byId("csv").addEventListener("click", () => downloadCsv(this.view.series, this.commits));
    addEventListener("hashchange", () => {
      const { id = this.own.id } = readView();
      if (id === this.own.id) this.restore();
      else location.reload();
    });
  }
}

async function openSeries() {
  // A series keeps its old ids when its benchmark or its environment gets another name.
  const moved = await loadData("moved");
  const view = readView();
  const id = Object.hasOwn(moved, view.id) ? moved[view.id] : (view.id ?? "");
  writeView({ ...view, id });
  const benchmark = /^[0-9a-f]+-[0-9a-f]+$/.test(id) ? await loadBenchmark(id).catch(() => null) : null;
  const own = benchmark?.series.find((series) => series.id === id);
  byId(own ? "series" : "unknown").hidden = false;
  if (own) new SeriesPage(benchmark, own);
  else addEventListener("hashchange", () => location.reload());
}

openSeries();
