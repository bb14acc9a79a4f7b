// Times, in the reader's zone. Those that count from now go on counting without asking the daemon.
import { dress, refresh } from "./live.js";

const TICK_MS = 20000;
const DAY_MS = 86400000;
const format = (options) => new Intl.DateTimeFormat([], options);
const FULL = format({ dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const CLOCK = format({ timeStyle: "medium", hourCycle: "h23" });
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const THIS_WEEK = format({ weekday: "short", ...MINUTE });
const THIS_YEAR = format({ month: "short", day: "numeric", ...MINUTE });
const ANY_YEAR = format({ year: "numeric", month: "short", day: "numeric", ...MINUTE });

function short(moment) {
  const days = Math.abs(moment - Date.now()) / DAY_MS;
  return (days < 3 ? THIS_WEEK : days < 150 ? THIS_YEAR : ANY_YEAR).format(moment);
}

// The same words as `relative` in times.py, which the page has before this runs.
function relative(moment) {
  const ahead = (moment - Date.now()) / 1000;
  if (Math.abs(ahead) < 60) return ahead > 1 ? "within a minute" : "just now";
  const [unit, length] = [["d", 86400, 3], ["h", 3600, 2], ["min", 60, 1]].find(([, each, least]) => Math.abs(ahead) >= each * least);
  const rough = `${Math.round(Math.abs(ahead) / length)} ${unit}`;
  return ahead > 0 ? `in ${rough}` : `${rough} ago`;
}

const SHOWN_AS = { date: FULL.format, clock: CLOCK.format, short };

function localize(time) {
  const moment = new Date(time.dateTime);
  if (isNaN(moment)) return;
  const text = (SHOWN_AS[time.dataset.show] ?? relative)(moment);
  if (text !== time.textContent) time.textContent = text;
  time.title ||= FULL.format(moment);
}

export function localizeTimes(part) {
  part.querySelectorAll("time").forEach(localize);
  for (const title of part.querySelectorAll("title[data-at]")) title.prepend(`${short(new Date(title.dataset.at))}: `);
}

dress(localizeTimes);

function tick() {
  document.querySelectorAll("time:not([data-show])").forEach(localize);
  const past = [...document.querySelectorAll("[data-look]")].filter(({ dataset }) => Date.parse(dataset.look) < Date.now());
  if (past.length && !document.hidden) refresh();
}

setInterval(tick, TICK_MS);
