// Where this browser keeps its session.
//
// A cookie goes to every port of its host, so on 127.0.0.1 each local server that one visits would
// be handed it. Only over HTTPS on a real name does a cookie stay with those who hold a certificate.
// Elsewhere the session lives in localStorage, and the browser is taught it as HTTP Basic
// credentials. Both keep to the port, and the browser sends those with links, streams and downloads
// as it would a cookie. It forgets them when it quits, and the sign-in page then teaches it again.
const { root, byCookie } = document.documentElement.dataset;
const SESSION = `archond.session${root}`;
const NEEDS_COOKIE = `archond.needs-cookie${root}`;
const TAUGHT = "archond.taught";
const LOOPBACK = /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/;

const cookiesStray = location.protocol === "http:" || LOOPBACK.test(location.hostname);

export const avoidsCookies = () => cookiesStray && !localStorage.getItem(NEEDS_COOKIE);
export const needCookie = (needs) => localStorage.setItem(NEEDS_COOKIE, needs ? "yes" : "");

export const stored = () => JSON.parse(localStorage.getItem(SESSION));
export const store = (session) => localStorage.setItem(SESSION, JSON.stringify(session));

// Gives the daemon's status: 204 for a good session, and 403 for one that has ended. Unlike `fetch`,
// XMLHttpRequest can answer a challenge without asking the person.
export function teach({ id, secret }) {
  return new Promise((done) => {
    const request = new XMLHttpRequest();
    request.open("POST", `${root}/session?id=${id}`, true, id, secret);
    request.addEventListener("loadend", () => done(request.status));
    request.send();
  });
}

// From teaching this tab's browser until a page has opened by that.
export const isOnTrial = () => Boolean(sessionStorage.getItem(TAUGHT));
export const setOnTrial = (is) => sessionStorage.setItem(TAUGHT, is ? "yes" : "");

if (!document.getElementById("signing-in")) {
  setOnTrial(false);
  // A session that came by cookie, where it should not, is traded for a new one.
  if (byCookie && avoidsCookies()) {
    const back = location.pathname.slice(root.length) + location.search;
    location.replace(`${root}/sign-in?${new URLSearchParams({ back })}`);
  }
}
