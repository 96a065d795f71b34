// What only `perfkit serve` offers on an incident's page: triage, and a bisection to watch.
"use strict";

const POLL_MILLISECONDS = 1000;
const JOB_STATES = { queued: "Waiting to bisect…", running: "Bisecting…", cancelled: "Cancelled." };
const INCIDENT = byId("triage").dataset.incident;
const ALERTS = byId("triage").dataset.alerts.split(" ");
let isReloading = false;

// A field outlives the reload that ends a job. Storage throws where the browser blocks it.
function keep(field, storage, keys) {
  try {
    field.value = keys.map((key) => window[storage].getItem(key)).find(Boolean) ?? "";
    field.addEventListener("input", () => keys.forEach((key) => window[storage].setItem(key, field.value)));
  } catch {}
}

function showRefusal(error) {
  byId("refusal").textContent = error.message;
  byId("refusal").hidden = false;
  byId("refusal").scrollIntoView({ block: "nearest" });
}

function onClick(button, action) {
  button.addEventListener("click", async () => {
    byId("refusal").hidden = true;
    button.disabled = true;
    await action().catch(showRefusal);
    button.disabled = isReloading;
  });
}

// The buttons stay off until the new page is there, or a second click would decide again.
function reload() {
  isReloading = true;
  location.reload();
}

const isActive = (job) => ["queued", "running"].includes(job.state);

function showJob(job, trouble) {
  const log = byId("job-log");
  const state = job.problem ? `The bisection failed: ${job.problem}` : JOB_STATES[job.state];
  byId("job").hidden = false;
  byId("job").dataset.id = job.id;
  byId("job-state").textContent = trouble ? `${trouble} The bisection goes on when it is back.` : state;
  byId("cancel").hidden = !isActive(job);
  if (byId("bisect")) byId("bisect").disabled = isActive(job);
  log.textContent = job.progress.join("\n");
  log.scrollTop = log.scrollHeight;
}

async function follow(job) {
  let trouble;
  while (isActive(job)) {
    showJob(job, trouble);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    try {
      [job, trouble] = [await call("GET", `jobs/${job.id}`), null];
    } catch (error) {
      // A job outlives a restart of the server, so a failed poll is not the end of it.
      trouble = error.message;
      if (error.isGone) job = { ...job, state: "failed", problem: "the server no longer knows it" };
    }
  }
  if (job.state === "done") reload();
  else showJob(job);
}

async function followNewest() {
  const { jobs } = await call("GET", "jobs");
  const newest = jobs.findLast((job) => ALERTS.includes(job.alert));
  // How a job ended is old news once anything has measured these alerts since.
  const isOld = newest?.ended_at && newest.ended_at < Number(byId("triage").dataset.measured);
  if (newest && newest.state !== "done" && !isOld) await follow(newest);
}

// A bisection may merge this incident into another, so the note is kept with its worst alerts.
keep(byId("note"), "sessionStorage", ALERTS.slice(0, 20).map((id) => `perfkit-note-${id}`));
keep(byId("by"), "localStorage", ["perfkit-name"]);
for (const button of document.querySelectorAll("[data-triage]")) {
  onClick(button, async () => {
    const { id, triage: action } = button.dataset;
    const seen = Number(byId("triage").dataset.seen);
    await call("POST", "triage", { id, action, seen, note: byId("note").value || null, by: byId("by").value || null });
    byId("note").value = "";
    byId("note").dispatchEvent(new Event("input"));
    reload();
  });
}
if (byId("bisect")) {
  onClick(byId("bisect"), async () => follow(await call("POST", "jobs", { alert: INCIDENT, by: byId("by").value || null })));
}
onClick(byId("cancel"), () => call("POST", `jobs/${byId("job").dataset.id}/cancel`, {}));
enableControls(byId("triage"));
enableControls(byId("alerts"));
followNewest().catch(showRefusal);
