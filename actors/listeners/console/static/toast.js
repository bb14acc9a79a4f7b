// One line of news at the foot of the page.
const toast = document.getElementById("toast");
let fading;

export function say(text, failed = false) {
  toast.textContent = text;
  toast.className = failed ? "shown failed" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => (toast.className = ""), failed ? 10000 : 4000);
}
