// What only `perfkit serve` offers on an incident's page: triage, and a bisection to watch.
"use strict";

const POLL_MILLISECONDS = 1000;
const JOB_STATES = { queued: "Waiting to bisect…", running: "Bisecting…", cancelled: "Cancelled." };

async function call(method, path, body) {
  // fetch refuses an address that still carries the user name and password of the login.
  const address = new URL(`${ROOT}api/v1/${path}`, location.origin + location.pathname);
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(address, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer; is perfkit serve still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function showRefusal(error) {
  byId("refusal").textContent = error.message;
  byId("refusal").hidden = false;
  byId("refusal").scrollIntoView({ block: "nearest" });
}

function onClick(button, action) {
  button.addEventListener("click", () => {
    byId("refusal").hidden = true;
    action().catch(showRefusal);
  });
}

const isActive = (job) => ["queued", "running"].includes(job.state);

function showJob(job) {
  const log = byId("job-log");
  byId("job").hidden = false;
  byId("job").dataset.id = job.id;
  byId("job-state").textContent = job.problem ? `The bisection failed: ${job.problem}` : JOB_STATES[job.state];
  byId("cancel").hidden = !isActive(job);
  byId("bisect").disabled = isActive(job);
  log.textContent = job.progress.join("\n");
  log.scrollTop = log.scrollHeight;
}

async function follow(job) {
  while (isActive(job)) {
    showJob(job);
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    // A job outlives a restart of the server, so a failed poll is not the end of it.
    job = await call("GET", `jobs/${job.id}`).catch(() => job);
  }
  if (job.state === "done") location.reload();
  else showJob(job);
}

async function offerBisection(button) {
  const { alert } = button.dataset;
  onClick(button, async () => follow(await call("POST", "jobs", { alert })));
  onClick(byId("cancel"), () => call("POST", `jobs/${byId("job").dataset.id}/cancel`, {}));
  const newest = (await call("GET", "jobs")).jobs.findLast((job) => job.alert === alert);
  if (newest && newest.state !== "done") await follow(newest);
}

for (const button of document.querySelectorAll("[data-triage]")) {
  onClick(button, async () => {
    const { id, triage: action } = button.dataset;
    await call("POST", "triage", { id, action, note: byId("note").value || null });
    location.reload();
  });
}
if (byId("bisect")) offerBisection(byId("bisect")).catch(showRefusal);
