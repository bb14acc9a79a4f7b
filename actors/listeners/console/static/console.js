// What the pages do besides staying current: toasts, local times, Dismiss, the log and the theme.
const MAX_LOG_ROWS = 3000;

// Toasts

const toast = document.getElementById("toast");
let fading;

function say(text, failed) {
  toast.textContent = text;
  toast.className = failed ? "shown failed" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => (toast.className = ""), failed ? 8000 : 3000);
}

addEventListener("archond:say", ({ detail }) => say(detail.text, detail.failed));

addEventListener("htmx:beforeSend", ({ detail: { xhr, requestConfig } }) => {
  if (requestConfig.verb !== "post") return;
  // On the request itself, as a live update may take the button away before the answer comes.
  xhr.addEventListener("loadend", () => {
    const isOurs = xhr.getResponseHeader("Content-Type") === "application/json";
    if (!isOurs) return say("The daemon did not answer. Try again.", true);
    const { message = "Done", error, hint } = JSON.parse(xhr.responseText);
    say(error ? error + (hint ? ` (${hint})` : "") : message, Boolean(error));
  });
});

// Times, in the reader's zone

const FORMATS = {
  date: new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" }),
};

function localizeTimes() {
  for (const time of document.querySelectorAll("time:not([title])")) {
    const moment = new Date(time.dateTime);
    time.title = isNaN(moment) ? time.dateTime : FORMATS.date.format(moment);
    if (time.dataset.show && !isNaN(moment)) time.textContent = FORMATS[time.dataset.show].format(moment);
  }
}

// Dismiss hides one occurrence in this tab, until the page is reloaded.

if (performance.getEntriesByType("navigation")[0]?.type === "reload") sessionStorage.removeItem("archond.dismissed");
const dismissed = JSON.parse(sessionStorage.getItem("archond.dismissed") ?? "[]");

function hideDismissed() {
  for (const card of document.querySelectorAll("[data-occurrence]")) {
    card.hidden = dismissed.includes(card.dataset.occurrence);
  }
}

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-dismiss]")) return;
  dismissed.push(target.closest("[data-occurrence]").dataset.occurrence);
  sessionStorage.setItem("archond.dismissed", JSON.stringify(dismissed));
  hideDismissed();
  document.getElementById("main").focus({ preventScroll: true });
});

// The log follows its end, unless the reader has scrolled back.

const log = document.getElementById("log");
let following = true;

log?.addEventListener("htmx:beforeSwap", () => {
  following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
});

function followLog() {
  if (!log) return;
  while (log.childElementCount > MAX_LOG_ROWS) log.firstElementChild.remove();
  if (following) log.scrollTop = log.scrollHeight;
  following = false;
}

// The theme

const theme = document.getElementById("theme");
if (theme) theme.value = document.documentElement.dataset.theme;
theme?.addEventListener("change", () => {
  localStorage.setItem("archond.theme", theme.value);
  document.documentElement.dataset.theme = theme.value;
});

function dress() {
  localizeTimes();
  hideDismissed();
  followLog();
}

addEventListener("htmx:afterSwap", dress);
dress();
