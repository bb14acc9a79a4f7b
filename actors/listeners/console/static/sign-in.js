// Signs this browser in: by a link, or by the session that it has kept. See session.js.
import { avoidsCookies, isOnTrial, needCookie, setOnTrial, store, stored, teach } from "./session.js";

const { root, byCookie } = document.documentElement.dataset;
const form = document.getElementById("signing-in");
const { link, back, previous } = form.elements;

function goBack() {
  const address = root + back.value;
  if (address === location.pathname + location.search) location.reload();
  else location.replace(address);
}

// Spends the link, or without one the session that this browser has. Any earlier session ends.
async function signIn() {
  previous.value = stored()?.secret ?? "";
  if (avoidsCookies()) {
    const asked = { method: "POST", body: new URLSearchParams(new FormData(form)), headers: { Accept: "application/json" } };
    const response = await fetch(form.action, asked).catch(() => null);
    if (response?.ok) {
      store(await response.json());
      link.value = "";
      setOnTrial(false);
      return resume();
    }
  }
  form.submit(); // Gives a cookie, or the page that says what is wrong.
}

async function resume() {
  const status = await teach(stored());
  if (status === 403) store(null);
  if (status !== 204 && status !== 401) return (form.hidden = false);
  // A browser that does not send what it was taught would come back here for ever.
  const cameBack = "refused" in form.dataset && isOnTrial();
  if (status === 401 || cameBack || (await fetch(`${root}/api/me`)).status === 401) {
    needCookie(true);
    return signIn();
  }
  setOnTrial(true);
  goBack();
}

function useLink(secret) {
  link.value = secret;
  needCookie("behindPassword" in form.dataset);
  signIn();
}

// The secret of a sign-in link is its fragment, which only this script ever sees.
function useFragment() {
  const { hash } = location;
  if (!hash.startsWith("#archon_")) return false;
  history.replaceState(null, "", location.pathname);
  useLink(hash);
  return true;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  useLink(link.value);
});
addEventListener("hashchange", useFragment);

if (!useFragment() && avoidsCookies() && !form.querySelector(".notice")) {
  if (byCookie) {
    needCookie("behindPassword" in form.dataset);
    signIn();
  } else if (stored()) {
    form.hidden = true;
    resume();
  }
}
