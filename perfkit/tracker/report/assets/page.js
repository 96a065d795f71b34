// What every page shares. These are classic scripts, because modules do not load from file://.
"use strict";

const ROOT = document.body.dataset.root;
const BUILD = document.body.dataset.build;
const byId = (id) => document.getElementById(id);

// A page is shown before its scripts run. Controls start disabled, or they would lose early input.
function enableControls(part) {
  for (const control of part.querySelectorAll(":disabled")) control.disabled = false;
}

const printable = (text) => text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

// Children that are strings become text nodes, so users' text is never read as markup.
function element(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "polyline", "line"].includes(tag);
  const node = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child).map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

// The report was rebuilt since this page was. One reload must do, or a stale proxy would loop.
function renew() {
  const wasReloaded = performance.getEntriesByType("navigation")[0]?.type === "reload" && history.state === BUILD;
  if (wasReloaded) return false;
  history.replaceState(BUILD, "");
  location.reload();
  return true;
}

// Data comes as scripts that fill `perfkitData`, because fetch does not work from file://.
window.perfkitData = {};
function loadData(name) {
  return new Promise((resolve, reject) => {
    // The notices change between builds, so no copy of them is ever fresh enough.
    const stamp = BUILD && `?${name === "outdated" ? Date.now() : BUILD}`;
    const script = element("script", { src: `${ROOT}data/${name}.js${stamp}` });
    script.onload = () => (perfkitData.build === BUILD || !renew()) && resolve(perfkitData[name]);
    script.onerror = reject;
    document.head.append(script);
  });
}

// The view lives in the URL's fragment, so that a copied link opens the same view.
const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
function writeView(view) {
  const fields = Object.entries(view).filter(([, value]) => value);
  history.replaceState(history.state, "", `#${new URLSearchParams(fields)}`);
}

function matchesWords(text, query) {
  const lower = text.toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => lower.includes(word));
}

const pill = (tone, text) => element("span", { class: `pill ${tone}` }, text);

// A long name wraps after a dot or before a bracket, rather than within a word.
const breakable = (name) => printable(name).split(/(?<=\.)(?!\d)|(?=\()/).flatMap((part) => [part, element("wbr")]);

// A static report is read long after it was built, so ages are worked out here.
function showAges() {
  const units = { year: 31557600, month: 2629800, day: 86400, hour: 3600, minute: 60 };
  const words = new Intl.RelativeTimeFormat("en");
  const now = Date.now() / 1000;
  for (const time of document.querySelectorAll("time.age")) {
    const age = now - Date.parse(time.dateTime) / 1000;
    const unit = Object.keys(units).find((name) => age >= 2 * units[name]);
    time.title = time.textContent;
    time.textContent = unit ? words.format(-Math.floor(age / units[unit]), unit) : "just now";
  }
}

function showTimed() {
  const now = Date.now() / 1000;
  for (const part of document.querySelectorAll("[data-shown-after], [data-shown-until]")) {
    part.hidden = now < Number(part.dataset.shownAfter ?? 0) || now >= Number(part.dataset.shownUntil ?? Infinity);
  }
}

// What has happened since a static report was built: a decision, or a night that has not ended.
function showOutdated(notices) {
  const newest = new Map(notices.map((notice) => [notice.machine ?? notice.text, notice]));
  const note = (text, tone, times) => byId("main").prepend(element("p", { class: tone, role: "note", ...times }, element("strong", {}, text)));
  for (const { text, machine, after, meanwhile } of newest.values()) {
    if (!machine) {
      note(text, "notice", {});
      continue;
    }
    // What the page said of this machine was true before that night.
    for (const old of document.querySelectorAll(".notice[data-machine]")) if (old.dataset.machine === machine) old.remove();
    if (meanwhile) note(meanwhile, "notice", { "data-shown-until": after });
    note(text, "notice failed", { "data-shown-after": after });
    const [present, ...later] = document.querySelectorAll("h1.headline");
    if (!present) continue;
    for (const heading of later) heading.remove();
    present.dataset.shownUntil = after;
    present.after(element("h1", { class: "headline", "data-shown-after": after }, `Measuring has stopped on ${machine}`));
  }
  showTimed();
}

function offerCopying() {
  for (const button of document.querySelectorAll(".command button")) {
    button.hidden = !navigator.clipboard;
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(button.previousElementSibling.textContent);
      button.textContent = "Copied";
    });
  }
}

for (const name of document.querySelectorAll(".breakable")) name.replaceChildren(...breakable(name.textContent));
// Following this link would replace the view in the URL's fragment.
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  byId("main").focus();
});
showAges();
showTimed();
setInterval(showTimed, 60000);
loadData("outdated").then(showOutdated, () => {});
offerCopying();
