// The daemon's event stream. It is read with fetch, as EventSource hides the heartbeat.
const { root } = document.documentElement.dataset;
const SILENCE_MS = 12000; // Two heartbeats, and some slack.
const RETRY_MS = 2000;

async function read(signal, { heard, changed }) {
  const silence = new AbortController();
  let timer;
  const expectMore = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
  };
  expectMore();
  const response = await fetch(`${root}/api/stream/__dashboard__`, { signal: AbortSignal.any([signal, silence.signal]) });
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    expectMore();
    heard();
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) changed(JSON.parse(line.slice(5)));
  }
}

async function listen(signal, listener) {
  while (!signal.aborted) {
    await read(signal, listener).catch(() => {});
    if (signal.aborted) return;
    listener.lost();
    await new Promise((done) => setTimeout(done, RETRY_MS));
  }
}

// Browsers allow six connections to a host, so of the hidden tabs at most one listens.
export function follow(listener) {
  let leaving;
  const start = () => {
    leaving?.abort();
    const { signal } = (leaving = new AbortController());
    listener.connecting();
    if (!document.hidden) listen(signal, listener);
    else if (localStorage.getItem("archond.in-tab")) {
      navigator.locks.request(`archond${root}`, { signal }, () => listen(signal, listener)).catch(() => {});
    }
  };
  document.addEventListener("visibilitychange", start);
  addEventListener("pageshow", ({ persisted }) => persisted && start());
  addEventListener("pagehide", () => leaving?.abort());
  addEventListener("DOMContentLoaded", start); // By then the page's other scripts listen too.
}
