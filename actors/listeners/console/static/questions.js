// The cards of questions. One that is settled keeps its place and says how, so that the next does
// not slide under a finger. It goes once the reader has left the page alone for a while.
import { ask, guardingTaps } from "./forms.js";
import { dress, hasTyped } from "./live.js";
import { keepingPlace } from "./morph.js";

const LEFT_ALONE_MS = 60000;
const main = document.getElementById("main");
const shownCards = () => [...document.querySelectorAll(".question:not([hidden])")];
const rearrange = (change) => guardingTaps(() => keepingPlace(main, change));

// Settled questions

function settle(card) {
  const answers = card.querySelector(".answers");
  const hadFocus = card.contains(document.activeElement);
  card.style.minHeight = `${card.offsetHeight}px`;
  card.classList.add("settled");
  for (const field of card.querySelectorAll("input")) field.disabled = true;
  for (const field of card.querySelectorAll("textarea")) field.readOnly = true;
  const outcome = Object.assign(document.createElement("p"), { className: "outcome", textContent: "No longer open." });
  outcome.setAttribute("role", "status");
  answers.replaceChildren(outcome);
  if (hadFocus && !card.contains(document.activeElement)) card.focus({ preventScroll: true });
  ask(card.dataset.outcome).then(({ message }) => rearrange(() => (outcome.textContent = message)), () => {});
  tidyLater();
}

let successor;

// Puts a stand-in for each settled card in the fresh page, so that the update leaves the card be.
// Cards that are on show keep their order, and new ones follow them.
function keepSettled(fresh) {
  const list = fresh.getElementById("questions");
  if (!list || fresh === document) return;
  const inOrder = [];
  for (const card of shownCards()) {
    let twin = fresh.getElementById(card.id);
    const next = list.querySelector(`[data-run="${card.dataset.run}"]`);
    if (!twin && next && !document.getElementById(next.id) && !hasTyped(card)) {
      if (card.contains(document.activeElement)) successor = next.id;
      twin = next;
    } else if (!twin) {
      if (!card.matches(".settled")) settle(card);
      twin = Object.assign(fresh.createElement("article"), { id: card.id });
      twin.dataset.keep = "";
    }
    inOrder.push(twin);
  }
  list.prepend(...inOrder);
}

addEventListener("archond:updated", () => {
  if (successor) document.getElementById(successor).focus({ preventScroll: true });
  successor = null;
});

let tidying;

function tidyLater() {
  clearTimeout(tidying);
  tidying = setTimeout(() => {
    const spent = shownCards().filter((card) => card.matches(".settled") && !hasTyped(card));
    if (spent.length) rearrange(() => spent.forEach((card) => card.remove()));
  }, LEFT_ALONE_MS);
}

for (const name of ["pointerdown", "pointermove", "keydown", "scroll"]) addEventListener(name, tidyLater, { passive: true });

// Dismiss hides one question in this tab, until the page is reloaded.

if (performance.getEntriesByType("navigation")[0]?.type === "reload") sessionStorage.removeItem("archond.dismissed");
const dismissed = JSON.parse(sessionStorage.getItem("archond.dismissed") ?? "[]");

function hideDismissed(page) {
  for (const card of page.querySelectorAll(".question:has([data-dismiss])")) card.hidden = dismissed.includes(card.id);
}

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-dismiss]")) return;
  const [card, cards] = [target.closest(".question"), shownCards()];
  dismissed.push(card.id);
  sessionStorage.setItem("archond.dismissed", JSON.stringify(dismissed));
  rearrange(() => hideDismissed(document));
  (cards[cards.indexOf(card) + 1] ?? main).focus({ preventScroll: true });
});

dress(hideDismissed);
dress(keepSettled);
