// The history of an incident's worst series, round the commit in question.
"use strict";

const COMMITS_EACH_SIDE = 40;

async function showHistory(holder) {
  const { commits, series } = await loadBenchmark(holder.dataset.series);
  const own = series.find(({ id }) => id === holder.dataset.series);
  const [good, bad] = [holder.dataset.good, holder.dataset.bad].map((hash) =>
    commits.findIndex((commit) => commit.hash === hash),
  );
  const { first, last } = extentOf([own]);
  new HistoryChart(holder, commits).show({
    series: [own],
    first: Math.max(good - COMMITS_EACH_SIDE, first),
    last: bad < 0 ? last : Math.min(bad + COMMITS_EACH_SIDE, last),
    selected: bad,
  });
}

if (byId("chart")) showHistory(byId("chart"));
