// What every page of `perfkit serve` has: calls to the API, and a warning when the server is unwell.
"use strict";

const HEALTH_MILLISECONDS = 15000;

async function call(method, path, body) {
  // fetch refuses an address that still carries the user name and password of the login.
  const address = new URL(`${ROOT}api/v1/${path}`, location.origin + location.pathname);
  const headers = { "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(60000);
  const response = await fetch(address, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer; is perfkit serve still running?");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const unexpected = `The answer was HTTP ${response.status}, and not perfkit's; check perfkit serve and any proxy before it.`;
  throw Object.assign(new Error(answer?.detail ?? unexpected), { isGone: Boolean(answer) && response.status === 404 });
}

async function watchHealth() {
  const problem = await call("GET", "health").then(
    ({ problem }) => problem && `The project cannot be read, so this is its last good state: ${problem}`,
    (error) => `${error.message} This page may be out of date.`,
  );
  Object.assign(byId("server-problem"), { textContent: problem, hidden: !problem });
  setTimeout(watchHealth, HEALTH_MILLISECONDS);
}

// Back may restore a page as it stood before a decision.
addEventListener("pageshow", (event) => event.persisted && location.reload());
watchHealth();
