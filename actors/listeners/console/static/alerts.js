// Notifications: from an open tab, and by Web Push when none is.
import { ask } from "./forms.js";
import "./session.js";

const { root } = document.documentElement.dataset;
const IN_TAB = "archond.in-tab";
const RECOGNIZED = "archond.recognized";

const api = (method, path, body) => ask(`${root}/api/${path}`, { method, body: body && JSON.stringify(body) });

// The worker's registration, or why there is none.
const { worker, lacking } = await register();

async function register() {
  if (!isSecureContext) return { lacking: "Browsers allow this only over HTTPS or on localhost." };
  if (!navigator.serviceWorker) return {};
  try {
    await navigator.serviceWorker.register(`${root}/service-worker.js`);
    return { worker: await navigator.serviceWorker.ready };
  } catch (error) {
    const isCertificate = error.name === "SecurityError" && location.protocol === "https:";
    return {
      lacking: isCertificate
        ? "This browser does not trust the console’s certificate, and allows notifications only with one that it does."
        : `This browser refused the console’s service worker. ${error.message}`,
    };
  }
}

export function whyNot(feature) {
  if (!(worker && feature in window)) return lacking ?? "This browser can’t. On iOS, first add the console to the home screen.";
}

async function askPermission() {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("This browser blocks the console’s notifications. Allow them in its site settings.");
  }
}

// From an open tab: each question that was not open at the last look.

let known;
let looking;

export const notifiesInTab = () => Boolean(localStorage.getItem(IN_TAB));

export async function setInTab(on) {
  if (on) await askPermission().then(lookForQuestions);
  localStorage.setItem(IN_TAB, on ? "on" : "");
}

async function lookForQuestions() {
  const { items } = await api("GET", "runs/attention");
  const fresh = items.filter(({ ref }) => known && !known.has(ref));
  known = new Set(items.map(({ ref }) => ref));
  if (document.hasFocus()) return;
  for (const { run } of fresh) {
    worker?.showNotification(run.workflow, {
      body: "Needs your input",
      tag: run.id,
      icon: `${root}/static/icon-192.png`,
      data: { path: `runs/${run.id}` },
    });
  }
}

function lookSoon() {
  if (!notifiesInTab()) return;
  looking ??= setTimeout(() => {
    looking = null;
    lookForQuestions().catch(() => {}); // The page says so itself when the daemon is out of reach.
  }, known ? 500 : 0);
}

addEventListener("archond:change", ({ detail: { type } }) => ["workflow_status", "refresh"].includes(type) && lookSoon());
lookSoon();

// Web Push

const subscription = async () => worker?.pushManager?.getSubscription();

// This browser's route, if the daemon has one for it: the browser alone can't tell that its
// subscription was revoked. Asking also ties the route to this session, so that they end together.
export async function ownRoute() {
  const endpoint = (await subscription())?.endpoint;
  return endpoint && (await api("POST", "web-push/recognize", { endpoint })).route;
}

export async function setPush(on) {
  if (on) await askPermission();
  // An earlier subscription may be for a key that the daemon no longer has.
  const earlier = await subscription();
  await earlier?.unsubscribe();
  if (earlier) await api("DELETE", "web-push/subscriptions", { endpoint: earlier.endpoint });
  if (!on) return;
  const { publicKey } = await api("GET", "web-push/key");
  const made = await worker.pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: publicKey });
  await api("POST", "web-push/subscriptions", made).catch(async (error) => {
    await made.unsubscribe();
    throw error;
  });
}

if (!sessionStorage.getItem(RECOGNIZED)) {
  sessionStorage.setItem(RECOGNIZED, "yes");
  ownRoute().catch(() => {});
}
