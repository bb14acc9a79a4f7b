// Dismiss hides one question in this tab, until the page is reloaded.
import { guardingTaps } from "./forms.js";
import { dress } from "./live.js";

if (performance.getEntriesByType("navigation")[0]?.type === "reload") sessionStorage.removeItem("archond.dismissed");
const dismissed = JSON.parse(sessionStorage.getItem("archond.dismissed") ?? "[]");

function hideDismissed(page) {
  for (const card of page.querySelectorAll("[data-occurrence]")) card.hidden = dismissed.includes(card.dataset.occurrence);
}

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-dismiss]")) return;
  dismissed.push(target.closest("[data-occurrence]").dataset.occurrence);
  sessionStorage.setItem("archond.dismissed", JSON.stringify(dismissed));
  guardingTaps(() => hideDismissed(document));
  document.getElementById("main").focus({ preventScroll: true });
});

dress(hideDismissed);
