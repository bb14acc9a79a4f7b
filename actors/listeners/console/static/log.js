// A run's log. The box holds parts of it that follow one another, and fetches more at either end.
// While the reader is at its very end, it follows what a running step prints.
import { dress } from "./live.js";
import { localizeTimes } from "./times.js";

const FOLLOW_MS = 700;
const PATIENCE_MS = 30000;
const MAX_PARTS = 2000;
const MAX_HEIGHT_PX = 10_000_000; // Browsers can't lay out a box much taller.

const [box, parts, note, earlier, later, filters, download] = ["box", "parts", "note", "earlier", "later", "filters", "download"].map(
  (name) => document.getElementById(`log-${name}`),
);
const { step: stepField, find: findField } = filters?.elements ?? {};

// What the box shows: `step`, and either the lines that have `find` or all lines with `mark` marked.
let view = {};
let timer;

const withValues = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));
const isAtEnd = () => box.scrollHeight - box.scrollTop - box.clientHeight < 40;
const has = (part, flag) => Boolean(part) && flag in part.dataset;

// One request at a time, and none whose view has gone.
let queue = Promise.resolve();
function inTurn(work) {
  const wanted = view;
  const read = async (place) => {
    const response = await fetch(`${box.dataset.address}?${withValues({ ...view, ...place })}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await response.text();
    if (!response.ok || view !== wanted) throw new Error();
    const part = document.createRange().createContextualFragment(text).firstElementChild;
    localizeTimes(part);
    return part;
  };
  queue = queue.then(async () => {
    if (view !== wanted) return;
    const isRead = await work(read).then(() => true, () => false);
    if (view === wanted) showState(isRead);
  });
}

function showState(isRead) {
  const last = parts.lastElementChild;
  const nothing = view.find ? `No line has “${view.find}”.` : has(last, "growing") ? "Nothing yet." : "There is no log of this.";
  note.textContent = !isRead ? "archond did not answer, so lines may be missing." : parts.querySelector(".line") ? "" : nothing;
  earlier.hidden = !Number(parts.firstElementChild?.dataset.start);
  later.hidden = !has(last, "more");
  later.lastElementChild.hidden = Boolean(view.find);
  clearTimeout(timer);
  if (has(last, "growing") && later.hidden) timer = setTimeout(() => document.hidden || readOn(), FOLLOW_MS);
}

function open(chosen, place = {}) {
  view = chosen;
  box.classList.toggle("one-step", Boolean(view.step));
  download.search = withValues({ step: view.step });
  inTurn(async (read) => {
    const part = await read(place);
    parts.replaceChildren(part);
    showState(true);
    box.scrollTop = view.find || place.after ? 0 : box.scrollHeight;
    const match = view.mark && part.querySelector("mark");
    if (match) match.scrollIntoView({ block: "center" });
  });
}

function readEarlier() {
  inTurn(async (read) => {
    const first = parts.firstElementChild;
    if (!Number(first.dataset.start)) return;
    const part = await read({ before: first.dataset.start });
    const top = first.getBoundingClientRect().top;
    parts.prepend(part);
    showState(true);
    box.scrollTop += first.getBoundingClientRect().top - top;
  });
}

// With `isAsked`, the reader has asked for the lines, and stays where those begin.
function readOn(isAsked = false) {
  inTurn(async (read) => {
    const last = parts.lastElementChild;
    if (!last) return open(view);
    if (has(last, "more") && !isAsked) return;
    const part = await read({ after: last.dataset.next });
    const isFollowing = !isAsked && isAtEnd();
    if (has(last, "unfinished")) last.lastElementChild.remove();
    if (!last.childElementCount) {
      part.dataset.start = last.dataset.start;
      last.remove();
    }
    const [above, name] = [parts.lastElementChild?.lastElementChild, part].map((each) => each?.querySelector("b"));
    name?.classList.toggle("repeated", name.textContent === above?.textContent);
    parts.append(part);
    if (!isFollowing) return;
    while (parts.childElementCount > MAX_PARTS || box.scrollHeight > MAX_HEIGHT_PX) parts.firstElementChild.remove();
    box.scrollTop = box.scrollHeight;
    if (has(part, "more") && !view.find) open(view); // It prints faster than anyone reads.
  });
}

// The filters are kept in the address, so that a link or a reload shows the same lines.
function applyFilters() {
  const [step, find] = [stepField.value, findField.value];
  const kept = withValues({ step, find });
  if (!step && box.dataset.step) kept.set("step", "");
  history.replaceState(null, "", `${location.pathname}${kept.size ? "?" : ""}${kept}`);
  open({ step, find });
}

function offerStep(step) {
  if (![...stepField.options].some(({ value }) => value === step)) stepField.add(new Option(step, step));
}

const STEP_LINKS = "a[href*='step='][href$='#log']";
const stepOf = (link) => new URL(link.getAttribute("href"), location).searchParams.get("step");

if (box) {
  const asked = new URLSearchParams(location.search);
  const step = asked.get("step") ?? box.dataset.step;
  dress((page) => page.querySelectorAll(STEP_LINKS).forEach((link) => offerStep(stepOf(link))));
  offerStep(step);
  [stepField.value, findField.value] = [step, asked.get("find") ?? ""];
  open({ step, find: findField.value });

  let typing;
  findField.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(applyFilters, 300);
  });
  stepField.addEventListener("change", applyFilters);
  filters.addEventListener("submit", (event) => event.preventDefault());

  const BUTTONS = { earlier: readEarlier, later: () => readOn(true), start: () => open({ ...view }, { after: "0" }), end: () => open({ ...view }) };
  box.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    box.focus({ preventScroll: true });
    if (target.name) BUTTONS[target.name]();
    else open({ step: view.step, mark: view.find }, { after: target.dataset.at });
  });
  addEventListener("click", (event) => {
    const link = event.target.closest(STEP_LINKS);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    [stepField.value, findField.value] = [stepOf(link), ""];
    applyFilters();
    box.focus({ preventScroll: true });
    box.parentElement.scrollIntoView();
  });
  addEventListener("archond:updated", () => readOn());
}
