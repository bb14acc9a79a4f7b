// A trigger's two folded forms. A sample stays in its form, to be changed and tried again.
import { ask } from "./forms.js";
import { say } from "./toast.js";

addEventListener("submit", async (event) => {
  const { target: form } = event;
  if (!form.matches("#sample form")) return;
  event.preventDefault();
  const result = document.getElementById("sample-result");
  result.replaceChildren();
  try {
    result.innerHTML = (await ask(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form)) })).html;
  } catch (error) {
    say(error.message, true);
  }
});

addEventListener("click", (event) => {
  if (!event.target.matches("a[data-opens]")) return;
  event.preventDefault();
  const fold = document.querySelector(event.target.hash);
  fold.open = true;
  fold.querySelector("textarea").focus();
});
