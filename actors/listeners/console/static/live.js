// Keeps the page current. An event only says that something changed; the page is fetched again.
const { root } = document.documentElement.dataset;
const live = document.getElementById("live");
const connection = document.getElementById("connection");
const follows = new Set(["refresh", "workflow_status", ...live.dataset.follows.split(" ")]);

// The stream. Browsers allow six connections to a host, so of the hidden tabs at most one listens.

let source, leaving;

function listen() {
  source?.close();
  const mine = (source = new EventSource(`${root}/api/stream/__dashboard__`));
  mine.onopen = () => showConnection("Live");
  mine.onmessage = ({ data }) => {
    const change = JSON.parse(data);
    dispatchEvent(new CustomEvent("archond:change", { detail: change }));
    if (follows.has(change.type) || follows.has(change.runId)) refresh();
  };
  mine.onerror = () => {
    // Left alone, it would give up for good on a proxy's 502.
    mine.close();
    showConnection("Reconnecting…");
    refresh();
    setTimeout(() => source === mine && listen(), 2000);
  };
}

function hangUp() {
  leaving?.abort();
  source?.close();
  source = null;
}

function followVisibility() {
  hangUp();
  if (!document.hidden) return listen();
  if (!localStorage.getItem("archond.in-tab")) return;
  const { signal } = (leaving = new AbortController());
  const listenUntilShown = () => {
    listen();
    return new Promise((done) => signal.addEventListener("abort", done));
  };
  navigator.locks.request(`archond${root}`, { signal }, listenUntilShown).catch(() => {});
}

function showConnection(state) {
  connection.textContent = connection.dataset.state = state;
}

// Fetching again: one request at a time, and the slower the daemon answers, the less often.

let wanted = false;
let busy = false;
let askedAt = 0;
let pressing = false;
let shown = live.innerHTML;
let restore = () => {};

function refresh() {
  wanted = true;
  if (busy) return;
  [wanted, busy, askedAt] = [false, true, performance.now()];
  htmx.trigger(live, "stale");
}

live.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt !== live) return refresh(); // A button in the page has changed something.
  if ([401, 404].includes(detail.xhr.status)) return location.reload();
  const rest = Math.max(250, 3 * (performance.now() - askedAt));
  setTimeout(() => {
    busy = false;
    if (wanted) refresh();
  }, Math.min(rest, 5000));
});

live.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.elt !== live || !detail.shouldSwap) return;
  const page = new DOMParser().parseFromString(detail.serverResponse, "text/html");
  const fresh = page.getElementById("live").innerHTML;
  document.title = page.title;
  document.getElementById("badge").replaceWith(page.getElementById("badge"));
  // Swapping under a finger would lose the tap, and under a selection the selection.
  const selection = getSelection();
  const isHeld = pressing || (selection.toString() && live.contains(selection.anchorNode) && !isTyping());
  detail.shouldSwap = fresh !== shown && !isHeld;
  wanted ||= fresh !== shown && !detail.shouldSwap;
  if (detail.shouldSwap) [shown, restore] = [fresh, remember()];
});

live.addEventListener("htmx:afterSwap", ({ detail }) => detail.requestConfig.elt === live && restore());

const isTyping = () => document.activeElement.matches("input, textarea");

// htmx keeps the forms and, by id, the focus. This keeps the rest of what the reader has done.
function remember() {
  const stops = () => [...live.querySelectorAll("a, button")];
  const nameOf = (element) => element.getAttribute("href") ?? element.getAttribute("hx-post");
  const focused = stops().includes(document.activeElement) && nameOf(document.activeElement);
  const opened = [...live.querySelectorAll("details[open]")].map(({ id }) => id);
  const scrolled = [...live.querySelectorAll("[data-keep-scroll]")].map(
    ({ id, scrollLeft, scrollTop }) => [id, scrollLeft, scrollTop],
  );
  return () => {
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
    for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
    if (focused) stops().find((stop) => nameOf(stop) === focused)?.focus({ preventScroll: true });
  };
}

addEventListener("pointerdown", () => (pressing = true));
for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(name, () => setTimeout(() => (pressing = false)));
}
document.addEventListener("visibilitychange", followVisibility);
addEventListener("pageshow", followVisibility);
addEventListener("pagehide", hangUp);
