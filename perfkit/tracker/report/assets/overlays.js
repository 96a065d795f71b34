// The choice of other parameters and machines to draw over a series.
"use strict";

const MAX_OVERLAYS = DASHES.length - 1;
const MAX_CHOICES = 200;

function swatch(slot) {
  const line = element("line", { x2: 30, y1: 6, y2: 6, "stroke-dasharray": DASHES[slot].join(" ") });
  const drawing = element("svg", { class: "swatch", "aria-hidden": "true" }, line);
  drawing.style.color = `var(--series-${slot})`;
  return drawing;
}

// The names of the traits (parameters, machine, environment) in which two series differ.
function differences(series, other) {
  const traits = new Map(other.traits);
  return series.traits.filter(([name, value]) => traits.get(name) !== value).map(([name]) => name);
}

// One button a trait: it overlays the series that differ in that trait alone.
function overlayShortcuts(own, others, choose) {
  const groups = Map.groupBy(
    others.filter((other) => other.retired === own.retired || !other.retired),
    (other) => {
      const names = differences(own, other);
      // Another machine usually has another environment too.
      const distinct = names.includes("machine") ? names.filter((name) => name !== "environment") : names;
      return distinct.length === 1 ? distinct[0] : null;
    },
  );
  groups.delete(null);
  return [...groups].map(([name, group]) => {
    const text = group.length > MAX_OVERLAYS ? `${name}: the first ${MAX_OVERLAYS} of ${group.length} others` : `Every ${name}`;
    const button = element("button", { type: "button" }, text);
    button.addEventListener("click", () => choose(group.slice(0, MAX_OVERLAYS)));
    return button;
  });
}

// Returns a function that shows which series are overlaid; `choose` hears each new choice.
function offerOverlays(own, others, choose) {
  const nearestFirst = others.toSorted(
    (a, b) => a.retired - b.retired || differences(own, a).length - differences(own, b).length,
  );
  let chosen = [];
  let boxes = new Map();

  function choice(series) {
    const box = element("input", { type: "checkbox" });
    box.addEventListener("change", () =>
      choose(box.checked ? [...chosen, series] : chosen.filter((other) => other !== series)),
    );
    boxes.set(series, box);
    const link = element("a", { href: `#id=${series.id}`, class: "tight" }, "Open");
    const text = element("span", { class: "grow" }, series.label, " ", series.retired && pill("neutral", "retired"));
    return element("li", { class: "row" }, element("label", { class: "grow" }, box, text), link);
  }

  function tick(overlaid) {
    chosen = overlaid;
    for (const [series, box] of boxes) {
      box.checked = chosen.includes(series);
      box.disabled = !box.checked && chosen.length >= MAX_OVERLAYS;
    }
    byId("clear-overlays").disabled = chosen.length === 0;
  }

  function list() {
    const matching = nearestFirst.filter((series) => matchesWords(series.label, byId("filter").value));
    boxes = new Map();
    byId("choices").replaceChildren(...matching.slice(0, MAX_CHOICES).map(choice));
    byId("more-choices").hidden = matching.length <= MAX_CHOICES;
    tick(chosen);
  }

  byId("overlays").hidden = others.length === 0;
  byId("filter").hidden = others.length <= 10;
  byId("filter").addEventListener("input", list);
  byId("clear-overlays").addEventListener("click", () => choose([]));
  byId("clear-overlays").before(...overlayShortcuts(own, others, choose));
  list();
  return tick;
}
