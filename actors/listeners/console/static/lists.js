// A list's filters live in its address. Changing one updates the list where it is, and the way back
// from one of its rows leads to the same list.
import { dress, go } from "./live.js";

const TYPING_MS = 250;
const DAY = /^\d{4}-\d\d-\d\d$/;
const PAGING = ["before", "start"];
const form = () => document.querySelector("form[data-filters]");

// A day is from the reader's midnight to their next.
function boundsOf(day) {
  const since = new Date(`${day}T00:00`);
  if (!DAY.test(day) || isNaN(since)) return null;
  const until = new Date(since.getFullYear(), since.getMonth(), since.getDate() + 1);
  return { since: since.toISOString(), until: until.toISOString() };
}

function dayIn(query) {
  const day = new Date(query.get("since") ?? NaN).toLocaleDateString("sv");
  const bounds = boundsOf(day);
  return bounds?.since === query.get("since") && bounds.until === query.get("until") ? day : "";
}

function showFilters() {
  const query = new URLSearchParams(location.search);
  for (const field of form()?.elements ?? []) field.value = field.name === "day" ? dayIn(query) : (query.get(field.name) ?? "");
}

function applyFilter(field) {
  const query = new URLSearchParams(location.search);
  const typedDay = field.name === "search" && field.form.elements.day && boundsOf(field.value.trim());
  const changes = typedDay
    ? { search: "", ...typedDay }
    : field.name === "day"
      ? (boundsOf(field.value) ?? { since: "", until: "" })
      : { [field.name]: field.value };
  for (const [name, value] of [...Object.entries(changes), ...PAGING.map((name) => [name, ""])]) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  go(location.pathname + (query.size ? `?${query}` : ""));
  if (typedDay) showFilters();
}

const typing = new WeakMap();
addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-filters]")) return;
  clearTimeout(typing.get(target));
  typing.set(target, setTimeout(applyFilter, target.type === "select-one" ? 0 : TYPING_MS, target));
});
addEventListener("submit", (event) => event.target.matches("[data-filters]") && event.preventDefault());

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-filter]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
  showFilters();
});

// The way back

const keyOf = (path) => `archond.list ${path}`;
addEventListener("pagehide", () => form() && sessionStorage.setItem(keyOf(location.pathname), location.search));
addEventListener("pageshow", showFilters);

dress((page) => {
  for (const link of page.querySelectorAll("a.back")) {
    const path = link.getAttribute("href");
    link.setAttribute("href", path + (sessionStorage.getItem(keyOf(path)) ?? ""));
  }
});
