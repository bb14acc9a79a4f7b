// What the settings page shows of this browser, which only the browser knows.
import { say } from "./toast.js";

const byId = (id) => document.getElementById(id);

// The choice of theme. theme.js applies it as each page loads.

const theme = byId("theme");
theme.value = document.documentElement.dataset.theme;
theme.disabled = false; // A choice made before this script came would be lost.
theme.addEventListener("change", () => {
  localStorage.setItem("archond.theme", theme.value);
  document.documentElement.dataset.theme = theme.value;
});

// The switches. Their module waits for the service worker, which the theme need not.

const { notifiesInTab, ownRoute, setInTab, setPush, whyNot } = await import("./alerts.js");

// `isOn` is asked again after each change, and whenever the page is updated.
async function connect(id, { lacking, isOn, set }) {
  const toggle = byId(id);
  if (lacking) return (byId(`${id}-note`).textContent = lacking);
  let turn = Promise.resolve();
  let changes = 0;
  const inTurn = (work) => (turn = turn.then(work).catch(() => {}));
  const show = async () => {
    const on = await isOn();
    if (!changes) toggle.checked = on;
  };
  await inTurn(show);
  toggle.disabled = false;
  toggle.addEventListener("change", () => {
    const wanted = toggle.checked;
    changes += 1;
    inTurn(async () => {
      await set(wanted).catch((error) => {
        toggle.checked = !wanted;
        say(error.message, true);
      });
      changes -= 1;
      await show();
    });
  });
  addEventListener("archond:updated", () => inTurn(show));
}

async function isPushed() {
  const route = await ownRoute();
  byId("try-push").hidden = !route;
  byId("try-push").elements.route.value = route ?? "";
  return Boolean(route);
}

const readOnly = "readOnly" in byId("switches").dataset && "A read-only session can’t turn this on.";
connect("in-tab", { lacking: whyNot("Notification"), isOn: notifiesInTab, set: setInTab });
connect("push", { lacking: readOnly || whyNot("PushManager"), isOn: isPushed, set: setPush });

// The daemon ends a session's pushes with it, but can't if the session has expired already.
addEventListener("submit", async (event) => {
  if (event.target.id !== "sign-out") return;
  event.preventDefault();
  await Promise.allSettled([setInTab(false), setPush(false)]);
  event.target.submit();
});
