// Asks for the page again whenever it changes, and brings the parts that are marked `data-live` up to date.
"use strict";
{
  const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  let isPressing = false;
  addEventListener("pointerdown", () => (isPressing = true));
  for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (isPressing = false));

  // Someone who is typing may not look up, so Ctrl+Enter is held back until they have seen what it would now do.
  const sayThatItMoved = (hadACard) => {
    const [message, moved] = [document.getElementById("message"), document.getElementById("moved")];
    if (message?.value.trim() || message?.matches(":focus")) document.getElementById("overtaken").hidden = false;
    else if (hadACard) {
      moved.hidden = false;
      setTimeout(() => (moved.hidden = true), 15_000);
    }
  };

  const takeOver = (page) => {
    const form = document.getElementById("acting");
    const card = form?.dataset.card;
    document.title = page.title || document.title;
    document.body.dataset.version = page.body.dataset.version;
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const part = document.getElementById(fresh.id);
      if (part) morph(part, fresh);
    }
    const isByOwnReply = Date.now() - form?.sentAt < 10_000;
    if (form?.dataset.card !== card && !isByOwnReply) sayThatItMoved(Boolean(card));
    document.dispatchEvent(new Event("bide:drawn"));
  };

  const ask = async () => {
    // A browser has few connections to one server, so a tab that is hidden holds none open.
    const headers = { "Bide-Version": document.body.dataset.version, "Bide-Wait": document.hidden ? "" : "1" };
    const leaving = new AbortController();
    document.addEventListener("visibilitychange", () => leaving.abort(), { once: true, signal: leaving.signal });
    try {
      // A request that went through the cache would lock this address there, and a reload would wait behind it.
      const response = await fetch(location, { headers, cache: "no-store", signal: leaving.signal });
      const text = await response.text();
      while (isPressing) await sleep(0.1);
      if (response.status === 200) takeOver(new DOMParser().parseFromString(text, "text/html"));
      return response.ok;
    } catch (error) {
      if (!["AbortError", "TypeError"].includes(error.name)) reportError(error);
      return leaving.signal.aborted;
    } finally {
      leaving.abort();
    }
  };

  const follow = async () => {
    while (true) {
      const isWell = await ask();
      document.getElementById("offline").hidden = isWell;
      await sleep(isWell ? 0.1 : 3);
      for (let waited = 0; document.hidden && waited < 15; waited += 0.5) await sleep(0.5);
    }
  };
  if (document.body.dataset.version) follow();

  // A log starts at its end, and the inbox beside a ticket at that ticket.
  const started = new WeakSet();
  const startLogs = () => {
    for (const log of document.querySelectorAll("[open] > .log")) {
      if (!started.has(log)) log.scrollTop = log.scrollHeight;
      started.add(log);
    }
  };
  document.addEventListener("bide:drawn", startLogs);
  document.addEventListener("toggle", ({ target }) => target.closest(".record") && startLogs(), true);
  const here = document.querySelector("#waiting [aria-current]");
  if (here) here.parentElement.scrollTop = here.offsetTop - here.parentElement.offsetTop - 2 * here.offsetHeight;
}
