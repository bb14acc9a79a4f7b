// Posts the page's forms, and shows their result. A form that fails keeps what was typed.
import { refresh } from "./live.js";
import { say } from "./toast.js";

const PATIENCE_MS = 45000;
const NO_ANSWER = "archond did not answer, so this may not have been done. What you typed is still here.";
const FORMS = "form[method=post]:not([data-plain])";

// Gives the daemon's JSON, or throws its refusal in plain words.
export async function ask(address, options = {}) {
  let response, answer;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    answer = await response.json();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (response.ok) return answer;
  if (response.status === 401) throw new Error("You are signed out, so nothing was done.");
  throw new Error(answer.error ? answer.error + (answer.hint ? ` (${answer.hint})` : "") : NO_ANSWER);
}

const comments = new WeakMap();
let postedAt = -Infinity;

// A button may ask first, with `data-sure`. With `data-comment` too, it also asks why.
function isMeant(button) {
  const { sure, comment } = button?.dataset ?? {};
  if (!sure || comment === undefined) return !sure || confirm(sure);
  const typed = prompt(`${sure}\n\nA comment for the record (optional):`, comments.get(button));
  if (typed !== null) comments.set(button, typed);
  return typed !== null;
}

async function post(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  if (comments.has(button)) body.set("text", comments.get(button));
  const answer = await ask(button?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body });
  const { message = "Done", location: result } = answer;
  comments.delete(button);
  guardingTaps(() => form.reset());
  form.dispatchEvent(new CustomEvent("archond:posted", { bubbles: true, detail: answer }));
  if (!result) return say(message);
  sessionStorage.setItem("archond.say", message);
  location.assign(result);
}

addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!form.matches(FORMS)) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") || !isMeant(button)) return;
  form.setAttribute("aria-busy", "true");
  await post(form, button).catch((error) => say(error.message, true));
  form.removeAttribute("aria-busy");
  postedAt = performance.now();
  form.querySelectorAll("button").forEach(letSettle);
  refresh();
});

const carried = sessionStorage.getItem("archond.say");
sessionStorage.removeItem("archond.say");
if (carried) say(carried);

// A finger that is on its way can't turn back, and a double tap is meant once. So a button that has
// just been used, appeared, moved or changed its words takes no tap for a moment. Keys are never
// held up, as focus stays with its button.

const SETTLING_MS = 900;
const buttons = () => [...document.querySelectorAll(`${FORMS} button`)];
const settling = new WeakMap();
let before = new Map();

function lookOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return { x, y, words: button.textContent };
}

function letSettle(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(settling.get(button));
  settling.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING_MS));
}

function noteButtons() {
  before = new Map(buttons().map((button) => [button, lookOf(button)]));
}

function holdChangedButtons() {
  for (const button of buttons()) {
    const [was, is] = [before.get(button), lookOf(button)];
    if (was?.words !== is.words || Math.hypot(is.x - was.x, is.y - was.y) > 4) letSettle(button);
  }
}

// For a script that moves things itself.
export function guardingTaps(change) {
  noteButtons();
  change();
  holdChangedButtons();
}

addEventListener("archond:updating", noteButtons);
addEventListener("archond:updated", holdChangedButtons);
holdChangedButtons();
document.body.classList.add("takes-taps");

addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("button[aria-disabled]")) return;
  event.preventDefault();
  const isSecondTap = performance.now() - postedAt < SETTLING_MS; // What the first did is on show.
  if (!isSecondTap) say("That tap came just as the page changed, so it did nothing.");
});
