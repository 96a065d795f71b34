// The history chart. Its x axis is the index into the benchmark's commits.
"use strict";

// Each overlaid series differs in its dashes as well as its colour.
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3], [14, 5], [4, 4], [8, 3, 2, 3, 2, 3], [2, 7]];
const SCALES = {
  seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]],
  bytes: [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]],
};

function formatValue(value, unit, digits = 4) {
  if (value === 0) return "0";
  const scales = Object.hasOwn(SCALES, unit) ? SCALES[unit] : [[1, ""]];
  const [factor, suffix] = scales.find(([size]) => Math.abs(value) >= size) ?? scales.at(-1);
  const scaled = value / factor;
  const size = Math.abs(scaled);
  const text =
    size < 1e-3 || size >= 1e9
      ? Number(scaled.toPrecision(digits)).toExponential()
      : scaled.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, Math.floor(Math.log10(size)) + 1) });
  return `${text} ${suffix}`.trim();
}

// A benchmark's series, each with one value or null a commit, and those commits in full.
async function loadBenchmark(seriesId) {
  const [file] = seriesId.split("-");
  const [benchmark, known] = await Promise.all([loadData(file), loadData("commits")]);
  const described = new Map(known.map((commit) => [commit.key, commit]));
  const commits = benchmark.commits.map((key) => described.get(key) ?? { key, hash: key, short: key });
  for (const series of benchmark.series) {
    series.column = Array(commits.length).fill(null);
    series.at.forEach((index, point) => (series.column[index] = series.values[point]));
  }
  return { ...benchmark, commits };
}

// The first and last commits at which any of these series has a value or a mark.
function extentOf(shown) {
  const ends = shown.flatMap(({ at, marks }) => [at[0], at.at(-1), ...marks.map((mark) => mark.at)]);
  return { first: Math.min(...ends), last: Math.max(...ends) };
}

const hasValues = ({ series, first, last }) => series.some(({ at }) => at.some((index) => first <= index && index <= last));

function valueRange(scale, low, high) {
  if (low == null) return [1, 10];
  if (scale === "log") return [low / 1.15, high * 1.15];
  // A steady series should look steady, so the axis never magnifies less than 5% to full height.
  const margin = Math.max((high - low) * 0.1, Math.abs(high) * 0.025) || 1;
  const floor = low >= 0 && (scale === "zero" || low < margin) ? 0 : low - margin;
  return [floor, high + margin];
}

// Round values, about evenly spaced on a logarithmic axis, however little or much it spans.
function logTicks(low, high) {
  const spaced = [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => low * (high / low) ** share);
  const rounded = (digits) => [...new Set(spaced.map((value) => Number(value.toPrecision(digits))))];
  const within = (ticks) => ticks.filter((tick) => low <= tick && tick <= high);
  return [1, 2, 3].map(rounded).map(within).find((ticks) => ticks.length >= 4) ?? spaced;
}

class HistoryChart {
  // `listeners.zoom(first, last)` and `listeners.point(index)` hear what the pointer does.
  constructor(holder, commits, listeners = {}) {
    Object.assign(this, { holder, commits, listeners });
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(holder);
    addEventListener("themechange", () => this.show(this.view));
  }

  size() {
    const width = this.holder.clientWidth;
    return { width, height: Math.min(Number(this.holder.dataset.height), Math.max(width * 0.7, 220)) };
  }

  // `view` is {series, first, last, scale, selected}; the first series is the page's own.
  show(view) {
    this.view = view;
    byId("anchor-key").hidden = view.series[0].anchors.length === 0;
    byId("excluded-key").hidden = !view.series[0].marks.some(({ type }) => type === "excluded");
    this.plot?.destroy();
    const drawable = (value) => (view.scale === "log" && value <= 0 ? null : value);
    const columns = view.series.map((series) => series.column.map(drawable));
    const data = [this.commits.map((_, index) => index), ...columns];
    this.plot = new uPlot(this.options(view), data, this.holder);
  }

  select(index) {
    this.view.selected = index;
    this.plot.redraw(false);
  }

  options(view) {
    const [own] = view.series;
    const [quiet, line] = ["quiet", "line"].map(themeColour);
    const tones = { regression: themeColour("bad"), improvement: themeColour("good"), neutral: quiet };
    const axis = { stroke: quiet, ticks: { show: false }, font: "12px sans-serif" };
    const roomy = this.size().width / (view.last - view.first + 1) > 6;
    return {
      ...this.size(),
      padding: [20, 32, 0, 0],
      legend: { show: false },
      cursor: { show: Boolean(this.listeners.point), y: false, drag: { setScale: false, dist: 5 } },
      scales: {
        x: { time: false, range: () => [view.first - 0.5, view.last + 0.5] },
        y: { distr: view.scale === "log" ? 3 : 1, range: (_, ...ends) => valueRange(view.scale, ...this.withFit(ends)) },
      },
      axes: [
        {
          ...axis,
          grid: { show: false },
          size: 44,
          space: 96,
          incrs: [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]),
          values: (_, ticks) => ticks.map((index) => this.commitLabel(index)),
        },
        {
          ...axis,
          grid: { stroke: line, width: 1 },
          space: 44,
          ...(view.scale === "log" && { splits: (_, __, low, high) => logTicks(low, high), filter: (_, ticks) => ticks }),
          size: (_, labels) => 16 + 6.6 * Math.max(4, ...(labels ?? []).map((text) => text.length)),
          values: (_, ticks) => ticks.map((value) => (value == null ? "" : formatValue(value, own.unit))),
        },
      ],
      series: [
        {},
        ...view.series.map((series, slot) => {
          const colour = themeColour(`series-${slot}`);
          return {
            stroke: colour,
            // The page's own values lie under its fitted level.
            alpha: slot === 0 ? 0.4 : 1,
            width: slot === 0 ? 1 : 1.5,
            dash: DASHES[slot].map((length) => length * uPlot.pxRatio),
            spanGaps: true,
            points: { show: roomy || series.at.length === 1, size: 5, fill: colour },
          };
        }),
      ],
      hooks: {
        drawAxes: [(plot) => this.drawSelection(plot, quiet)],
        draw: [
          (plot) => (hasValues(view) ? drawFit(plot, own, themeColour("series-0")) : drawNoValues(plot, quiet)),
          (plot) => drawMarks(plot, own, tones),
          (plot) => drawAnchorRuns(plot, own, themeColour("series-1")),
        ],
        setSelect: [(plot) => this.dragged(plot)],
        setCursor: [(plot) => this.listeners.point?.(plot.cursor.idx)],
      },
    };
  }

  withFit([low, high]) {
    const { series, first, last } = this.view;
    const values = [
      ...series[0].anchors.filter(({ at }) => first <= at && at <= last).map(({ heights }) => heights[0]),
      ...series[0].levels.filter((level) => first <= level.last && level.first <= last).map(({ value }) => value),
    ];
    return low == null ? [] : [Math.min(low, ...values.filter((value) => value > 0)), Math.max(high, ...values)];
  }

  commitLabel(index) {
    const commit = this.commits[index];
    return commit ? `${commit.short.slice(-14)}\n${commit.day ?? ""}` : "";
  }

  drawSelection(plot, colour) {
    const { selected, first, last } = this.view;
    if (selected == null || selected < first || selected > last) return;
    const width = 8 * uPlot.pxRatio;
    plot.ctx.save();
    plot.ctx.globalAlpha = 0.16;
    plot.ctx.fillStyle = colour;
    plot.ctx.fillRect(plot.valToPos(selected, "x", true) - width / 2, plot.bbox.top, width, plot.bbox.height);
    plot.ctx.restore();
  }

  dragged(plot) {
    const { left, width } = plot.select;
    if (width === 0) return;
    const [first, last] = [left, left + width].map((edge) => Math.round(plot.posToVal(edge, "x")));
    // Zooming replaces the plot, which is still inside its own mouse handler.
    setTimeout(() => this.listeners.zoom(first, last));
  }
}
