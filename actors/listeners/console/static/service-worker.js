// Turns pushes into notifications. It caches nothing: a stale console would mislead.
const WORDS = {
  gate: "Waiting for your approval",
  attention: "Needs your input",
  terminal: "Finished",
  completed: "Completed",
  cancelled: "Cancelled",
  superseded: "Superseded by a newer request",
  failed: "A run failed",
  overdue: "Overdue: it has not succeeded in time",
  failing: "Failing",
  unavailable: "Unavailable",
  stuck: "Stuck",
  standstill: "Nothing can start",
  missed: "A slot was not run",
  gap: "May have missed events",
  refused: "Refuses its deliveries",
  configuration: "The file is broken",
  silent: "The host is silent",
  route: "Notices don’t reach it",
  limit: "Requests wait at a limit on agents",
  flapping: "Its trouble comes and goes",
  closed: "Its alert is closed",
  report: "A run has ended",
  recovered: "Works again",
  test: "Notices reach this browser",
};

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

addEventListener("push", (event) => {
  const { runId, workflowName, kind, ending, tag, path } = event.data.json();
  event.waitUntil(
    registration.showNotification(workflowName, {
      body: WORDS[ending ?? kind] ?? kind,
      tag: tag ?? runId,
      // A new question must be heard even though it replaces the run's earlier notification.
      renotify: kind === "gate" || kind === "attention",
      icon: "static/icon-192.png",
      data: { path: path ?? `runs/${runId}` },
    }),
  );
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(show(registration.scope + event.notification.data.path));
});

async function show(url) {
  const windows = await clients.matchAll({ type: "window" });
  const open = windows.find((client) => client.url === url);
  return open ? open.focus() : clients.openWindow(url);
}
