// Times, in the reader's zone.
import { dress } from "./live.js";

const FORMATS = {
  date: new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" }),
};

export function localizeTimes(part) {
  for (const time of part.querySelectorAll("time:not([title])")) {
    const moment = new Date(time.dateTime);
    time.title = isNaN(moment) ? time.dateTime : FORMATS.date.format(moment);
    if (time.dataset.show && !isNaN(moment)) time.textContent = FORMATS[time.dataset.show].format(moment);
  }
}

dress(localizeTimes);
