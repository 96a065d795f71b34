// What the chart draws round its lines: the fitted level, steps, events and failed commits.
"use strict";

// A canvas cannot read CSS variables, so the browser is asked to resolve each one.
function themeColour(name) {
  const probe = document.body.appendChild(element("i"));
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

// The fitted level, and its interval as a band. A step or a slope joins each stretch to the next.
function drawFit(plot, series, colour) {
  const { ctx, bbox } = plot;
  const x = (index) => plot.valToPos(index, "x", true);
  const y = (value) => plot.valToPos(Math.max(value, plot.scales.y.min), "y", true);
  const corners = (side) => series.levels.flatMap((each) => [each.first - 0.25, each.last + 0.25].map((at) => [x(at), y(each[side])]));
  const trace = (points) => (ctx.beginPath(), points.forEach((point) => ctx.lineTo(...point)));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.fillStyle = ctx.strokeStyle = colour;
  ctx.globalAlpha = 0.13;
  trace([...corners("high"), ...corners("low").reverse()]);
  ctx.fill();
  ctx.globalAlpha = 1;
  ctx.lineWidth = 2.5 * uPlot.pxRatio;
  ctx.lineJoin = "round";
  ctx.setLineDash([]);
  trace(corners("value"));
  ctx.stroke();
  ctx.restore();
}

function drawNoValues(plot, colour) {
  const { ctx, bbox } = plot;
  ctx.save();
  Object.assign(ctx, { fillStyle: colour, font: `${14 * uPlot.pxRatio}px sans-serif`, textAlign: "center" });
  ctx.fillText("No value at these commits", bbox.left + bbox.width / 2, bbox.top + bbox.height / 2);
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
