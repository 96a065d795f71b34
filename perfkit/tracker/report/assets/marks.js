// What the chart draws round its lines: the noise band, steps, events and failed commits.
"use strict";

// A canvas cannot read CSS variables, so the browser is asked to resolve each one.
function themeColour(name) {
  const probe = document.body.appendChild(element("i"));
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

function drawNoiseBand(plot, series, colour) {
  const { ctx, bbox } = plot;
  const x = (index) => plot.valToPos(index, "x", true);
  const y = (value) => plot.valToPos(Math.max(value, plot.scales.y.min), "y", true);
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.fillStyle = colour;
  for (const { first, last, value, low, high } of series.levels) {
    const [left, width] = [x(first - 0.5), x(last + 0.5) - x(first - 0.5)];
    ctx.globalAlpha = 0.13;
    ctx.fillRect(left, y(high), width, y(low) - y(high));
    ctx.globalAlpha = 0.45;
    ctx.fillRect(left, y(value) - uPlot.pxRatio / 2, width, uPlot.pxRatio);
  }
  ctx.restore();
}

function drawMarks(plot, series, colours) {
  const { ctx, bbox } = plot;
  const pixel = uPlot.pxRatio;
  ctx.save();
  ctx.font = `${12 * pixel}px sans-serif`;
  ctx.textAlign = "center";
  ctx.textBaseline = "bottom";
  ctx.lineWidth = pixel;
  for (const mark of series.marks) {
    if (mark.at < plot.scales.x.min || mark.at > plot.scales.x.max) continue;
    const x = plot.valToPos(mark.at, "x", true);
    ctx.fillStyle = ctx.strokeStyle = colours[mark.tone];
    if (["failure", "excluded"].includes(mark.type)) {
      ctx.fillText(mark.sign, x, bbox.top + bbox.height);
      continue;
    }
    ctx.fillText(mark.sign, x, bbox.top - 2 * pixel);
    ctx.setLineDash(mark.type === "event" ? [2 * pixel, 3 * pixel] : [6 * pixel, 4 * pixel]);
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
  }
  ctx.restore();
}

// Each night's paired run against the anchor: a ring at its ratio, and a bar for its interval.
function drawAnchorRuns(plot, series, colour) {
  const { ctx, bbox } = plot;
  const y = (value) => plot.valToPos(Math.min(Math.max(value, plot.scales.y.min), plot.scales.y.max), "y", true);
  ctx.save();
  ctx.strokeStyle = colour;
  ctx.lineWidth = 1.5 * uPlot.pxRatio;
  ctx.setLineDash([]);
  for (const { at, heights } of series.anchors) {
    const [x, [middle, low, high]] = [plot.valToPos(at, "x", true), heights.map(y)];
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.beginPath();
    ctx.arc(x, middle, 3.5 * uPlot.pxRatio, 0, 2 * Math.PI);
    ctx.moveTo(x, low);
    ctx.lineTo(x, high);
    ctx.stroke();
  }
  ctx.restore();
}
