// Keeps the page current, or says that it is not. An event only tells that something changed: the
// page is fetched again, and what differs is changed in place.
import { keepingPlace, morph } from "./morph.js";
import { follow } from "./stream.js";

const PATIENCE_MS = 12000;
const RETRY_MS = 2000;
const live = document.getElementById("live");
const follows = (word) => ["refresh", "workflow_status", ...live.dataset.follows.split(" ")].includes(word);

// What other scripts add to the page

const dressers = [];

// Calls `change` with the page now, and with each fresh copy before that is shown.
export function dress(change) {
  dressers.push(change);
  change(document);
}

function show(fresh) {
  for (const change of dressers) change(fresh);
  document.title = fresh.title;
  dispatchEvent(new Event("archond:updating"));
  keepingPlace(document.getElementById("main"), () => {
    for (const id of ["badge", "live"]) morph(document.getElementById(id), fresh.getElementById(id));
  });
  dispatchEvent(new Event("archond:updated"));
}

// Whether the page is current

const OUT_OF_REACH = { word: "Reconnecting…", why: "archond does not answer." };
const REFUSALS = {
  401: { word: "Signed out", why: "You are signed out. Copy what you typed, then reload." },
  404: { word: "Gone", why: "What this page shows has been deleted." },
};
let stream = "connecting";
let trouble = null;
let currentAt = new Date();

function showState() {
  const stale = trouble ?? (stream === "lost" ? OUT_OF_REACH : null);
  const word = stale?.word ?? (stream === "open" ? "Live" : "");
  if (word === "Live") currentAt = new Date();
  const warning = stale ? `${stale.why} This page is as it was at ${currentAt.toLocaleTimeString([], { hourCycle: "h23" })}.` : "";
  for (const [id, text] of [["connection", word], ["stale", warning]]) {
    const element = document.getElementById(id);
    if (element.textContent !== text) element.textContent = element.dataset.state = text;
  }
}

// Fetching again

export const hasTyped = (part) =>
  [...part.querySelectorAll("textarea, input")].some((field) => field.selectionStart !== null && field.value !== field.defaultValue);

async function fetchAgain() {
  const address = location.pathname + location.search;
  const response = await fetch(address, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401 && !hasTyped(live)) location.reload();
  if (!response.ok) return REFUSALS[response.status] ?? OUT_OF_REACH;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (address === location.pathname + location.search) show(fresh);
  return null;
}

const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
let rested = Promise.resolve();
let coming = null;

// Ends when the page shows what the daemon had when this was called. There is one request at a
// time, and the slower the daemon answers, the less often.
export function refresh() {
  if (coming) return coming;
  coming = rested.then(async () => {
    coming = null;
    const askedAt = performance.now();
    trouble = await fetchAgain().catch(() => OUT_OF_REACH);
    showState();
    if (trouble === OUT_OF_REACH) setTimeout(refresh, RETRY_MS);
    return performance.now() - askedAt;
  });
  rested = coming.then((took) => sleep(Math.min(Math.max(250, 3 * took), RETRY_MS)));
  return coming;
}

// Shows this page with other filters, which become its address. The reader stays where they are.
export function go(address) {
  history.replaceState(null, "", address);
  return refresh();
}

function setStream(state) {
  stream = state;
  showState();
}

follow({
  connecting: () => setStream("connecting"),
  heard: () => setStream("open"),
  lost() {
    setStream("lost");
    if (!trouble) refresh();
  },
  changed(change) {
    dispatchEvent(new CustomEvent("archond:change", { detail: change }));
    if (follows(change.type) || follows(change.runId)) refresh();
  },
});
