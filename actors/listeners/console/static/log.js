// A run's log. It follows its end, unless the reader has scrolled back. Each part that is fetched
// ends with a marker of where the next one is, and when to look for it.
import { localizeTimes } from "./times.js";

const MAX_ROWS = 3000;
const log = document.getElementById("log");
let timer;
let isReading = false;
let isWanted = false;

async function readOn() {
  const marker = log.querySelector("[data-next]");
  isWanted = isReading;
  if (!marker || isReading) return;
  clearTimeout(timer);
  isReading = true;
  const part = await fetch(marker.dataset.next).then((response) => response.ok && response.text()).catch(() => false);
  isReading = false;
  if (part === false) return;
  const isFollowing = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  marker.outerHTML = part;
  localizeTimes(log);
  while (log.childElementCount > MAX_ROWS) log.firstElementChild.remove();
  if (isFollowing) log.scrollTop = log.scrollHeight;
  const after = isWanted ? 0 : log.querySelector("[data-next]")?.dataset.after;
  if (after !== undefined) timer = setTimeout(readOn, after);
}

if (log) {
  addEventListener("archond:updated", readOn);
  readOn();
}
