// The history of an incident's worst series, round the commit in question.
"use strict";

const COMMITS_EACH_SIDE = 40;

async function showHistory(holder) {
  const { commits, series } = await loadBenchmark(holder.dataset.series);
  const own = series.find(({ id }) => id === holder.dataset.series);
  const { start, at: bad } = own.marks.find(({ incident }) => incident === holder.dataset.incident) ?? {};
  const good = start ?? bad;
  const { first, last } = extentOf([own]);
  new HistoryChart(holder, commits).show({
    series: [own],
    first: good == null ? first : Math.max(good - COMMITS_EACH_SIDE, first),
    last: bad == null ? last : Math.min(bad + COMMITS_EACH_SIDE, last),
    selected: bad,
  });
}

if (byId("chart")) showHistory(byId("chart"));
