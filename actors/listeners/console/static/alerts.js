// Notifications: from an open tab, and by Web Push when none is.
import { say } from "./toast.js";

const { root } = document.documentElement.dataset;
const SUBSCRIPTIONS = "web-push/subscriptions";

const worker = navigator.serviceWorker
  ?.register(`${root}/service-worker.js`)
  .then(() => navigator.serviceWorker.ready);

async function api(method, path, body) {
  const response = await fetch(`${root}/api/${path}`, { method, body: body && JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error + (answer.hint ? ` (${answer.hint})` : ""));
  return answer;
}

async function askPermission() {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("This browser blocks the console’s notifications. Allow them in its site settings.");
  }
}

// From an open tab: each question that was not open at the last look.

let known;
let looking;

async function lookForQuestions() {
  const { items } = await api("GET", "runs/attention");
  const fresh = items.filter(({ ref }) => known && !known.has(ref));
  known = new Set(items.map(({ ref }) => ref));
  if (document.hasFocus()) return;
  for (const { run } of fresh) {
    (await worker).showNotification(run.workflow, {
      body: "Needs your input",
      tag: run.id,
      icon: `${root}/static/icon-192.png`,
      data: { path: `runs/${run.id}` },
    });
  }
}

addEventListener("archond:change", ({ detail: { type } }) => {
  if (!localStorage.getItem("archond.in-tab") || !["workflow_status", "refresh"].includes(type)) return;
  looking ??= setTimeout(() => {
    looking = null;
    lookForQuestions();
  }, known ? 500 : 0);
});

async function setInTab(on) {
  if (on) await askPermission().then(lookForQuestions);
  localStorage.setItem("archond.in-tab", on ? "on" : "");
}

// Web Push

const subscription = async () => (await worker)?.pushManager?.getSubscription();

async function setPush(on) {
  if (on) await askPermission();
  // An earlier subscription may be for a key that the daemon no longer has.
  const earlier = await subscription();
  await earlier?.unsubscribe();
  if (earlier) await api("DELETE", SUBSCRIPTIONS, { endpoint: earlier.endpoint });
  if (!on) return;
  const { publicKey } = await api("GET", "web-push/key");
  const made = await (await worker).pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: publicKey });
  await api("POST", SUBSCRIPTIONS, made).catch(async (error) => {
    await made.unsubscribe();
    throw error;
  });
}

// Settings → Alerts

function connect(id, { lacking, isOn, set }) {
  const toggle = document.getElementById(id);
  if (lacking) return (document.getElementById(`${id}-note`).textContent = lacking);
  toggle.checked = isOn;
  toggle.disabled = false;
  toggle.addEventListener("change", async () => {
    toggle.disabled = true;
    await set(toggle.checked).catch((error) => {
      toggle.checked = !toggle.checked;
      say(error.message, true);
    });
    toggle.disabled = false;
    toggle.focus();
  });
}

function whyNot(feature) {
  if (!isSecureContext) return "Browsers allow this only over HTTPS or on localhost.";
  if (!(worker && feature in window)) return "This browser can’t. On iOS, first add the console to the home screen.";
}

addEventListener("click", ({ target: { dataset } }) => {
  if (!dataset.tryRoute) return;
  say("Sending…");
  api("POST", "notices/test", { route: dataset.tryRoute }).then(
    (trials) => {
      const failure = trials.find(({ error }) => error);
      say(failure?.error ?? "A test notice was sent", Boolean(failure));
    },
    (error) => say(error.message, true),
  );
});

addEventListener("submit", async (event) => {
  if (event.target.id !== "sign-out") return;
  // A browser that has signed out should hear no more of this daemon's runs.
  event.preventDefault();
  localStorage.removeItem("archond.in-tab");
  await setPush(false).catch(() => {});
  document.getElementById("sign-out").submit();
});

if (document.getElementById("switches")) {
  const inTab = Boolean(localStorage.getItem("archond.in-tab"));
  connect("in-tab", { lacking: whyNot("Notification"), isOn: inTab, set: setInTab });
  connect("push", { lacking: whyNot("PushManager"), isOn: Boolean(await subscription()), set: setPush });
}
