// The timeline is drawn on the server. Only the browser knows which hours are round for its reader.
import { dress } from "./live.js";

const TICK_MS = 60000;
const HOUR = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { weekday: "short" });

function labelHours(page) {
  for (const tick of page.querySelectorAll("[data-hour]")) {
    const moment = new Date(tick.dataset.hour);
    // Where a zone is half an hour off, the tick moves back to the whole hour before it.
    const x = `${parseFloat(tick.firstChild.getAttribute("x1")) - (moment.getMinutes() / 60) * hourWidth(tick)}%`;
    moment.setMinutes(0);
    const hour = moment.getHours();
    if (hour % 6) {
      tick.remove();
      continue;
    }
    const [line, label] = tick.children;
    for (const [element, name] of [[line, "x1"], [line, "x2"], [label, "x"]]) element.setAttribute(name, x);
    label.textContent = (hour ? HOUR : DAY).format(moment);
    tick.classList.add(hour === 0 ? "midnight" : hour === 12 ? "noon" : "quarter");
  }
}

const spanOf = ({ dataset }) => [Date.parse(dataset.from), Date.parse(dataset.until)];

function hourWidth(tick) {
  const [from, until] = spanOf(tick.closest("#timeline"));
  return (100 * 3600000) / (until - from);
}

function moveNow() {
  const line = document.querySelector("#timeline .now");
  if (!line) return;
  const [from, until] = spanOf(line.closest("#timeline"));
  for (const name of ["x1", "x2"]) line.setAttribute(name, `${Math.min(100, (100 * (Date.now() - from)) / (until - from))}%`);
}

dress(labelHours);
setInterval(moveNow, TICK_MS);
