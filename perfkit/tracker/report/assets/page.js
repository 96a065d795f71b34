// What every page shares. These are classic scripts, because modules do not load from file://.
"use strict";

const ROOT = document.body.dataset.root;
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

// Data comes as scripts that fill `perfkitData`, because fetch does not work from file://.
window.perfkitData = {};
function loadData(name) {
  return new Promise((resolve, reject) => {
    const script = element("script", { src: `${ROOT}data/${name}.js` });
    script.onload = () => resolve(perfkitData[name]);
    script.onerror = reject;
    document.head.append(script);
  });
}

// The view lives in the URL's fragment, so that a copied link opens the same view.
const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
function writeView(view) {
  const fields = Object.entries(view).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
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
  for (const { text, after } of notices) {
    const tone = after ? "notice failed" : "notice";
    byId("main").prepend(element("p", { class: tone, role: "note", "data-shown-after": after }, element("strong", {}, text)));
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
