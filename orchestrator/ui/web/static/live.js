// Asks for the page again whenever it changes, and takes over the parts that are marked `data-live`.
"use strict";
{
  const main = document.querySelector("main");
  const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  const lastDrawn = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
  let isPressing = false;
  addEventListener("pointerdown", () => (isPressing = true));
  for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (isPressing = false));

  // What has not changed is left alone, so that it keeps its scroll position and any selection.
  const replace = (part, fresh) => {
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    for (const old of part.querySelectorAll("details[id]")) {
      const same = fresh.querySelector(`[id="${old.id}"]`);
      if (same) same.open = old.open;
    }
    const end = part.querySelector(".event:last-child")?.getBoundingClientRect().bottom;
    const wasAtTheEnd = scrollY > 0 && end > innerHeight - 150 && end <= innerHeight;
    for (const event of fresh.querySelectorAll(".event")) {
      const old = document.getElementById(event.id);
      if (old) event.replaceWith(old);
    }
    part.replaceChildren(...fresh.childNodes);
    const again = focused && [...part.querySelectorAll("a, summary")].find((it) => it.href === focused.href);
    (focused?.isConnected ? focused : again)?.focus({ preventScroll: true });
    if (wasAtTheEnd) part.querySelector(".event:last-child")?.scrollIntoView({ block: "nearest" });
  };

  const stay = (part, fresh) => {
    const rows = new Map([...fresh.children].map((row) => [row.id, row]));
    for (const row of part.children) {
      const now = rows.get(row.id);
      row.classList.toggle("gone", !now);
      if (now) Object.assign(row, { href: now.href }).replaceChildren(...now.childNodes);
      rows.delete(row.id);
    }
    part.append(...rows.values());
  };

  const isTouched = (field) =>
    ["radio", "checkbox"].includes(field.type)
      ? field.checked !== field.defaultChecked
      : !["hidden", "submit"].includes(field.type) && "defaultValue" in field && field.value !== field.defaultValue;

  const form = (part, fresh) => {
    // Somebody who is in an empty box is about to type, and outside a box their letters would be keys.
    const isInUse = "posted" in part.dataset || [...part.elements].some(isTouched) || part.querySelector(":is(textarea, input):focus");
    document.getElementById("stale").hidden = !isInUse;
    // The server will say what has happened, and give the text back, when it is sent.
    if (isInUse) return (part.dataset.heardOf = fresh.dataset.formVersion);
    part.replaceWith(fresh);
    // A press that was meant for the card before must not land on this one.
    const buttons = fresh.querySelectorAll("button");
    buttons.forEach((button) => (button.disabled = true));
    setTimeout(() => buttons.forEach((button) => (button.disabled = false)), 700);
  };

  const takeOver = (page) => {
    document.title = page.title;
    main.dataset.version = page.querySelector("main").dataset.version;
    for (const fresh of page.querySelectorAll("[data-live]")) {
      const part = document.getElementById(fresh.id);
      if (!part || lastDrawn.get(fresh.id) === fresh.innerHTML) continue;
      lastDrawn.set(fresh.id, fresh.innerHTML);
      ({ replace, stay, form })[fresh.dataset.live](part, fresh);
    }
    document.dispatchEvent(new Event("bide:drawn"));
  };

  const ask = async () => {
    const address = new URL(location);
    for (const name of ["done", "did", "sent"]) address.searchParams.delete(name);
    const { heardOf, formVersion } = document.getElementById("acting")?.dataset ?? {};
    // A browser has few connections to one server, so a tab that is hidden holds none open.
    const headers = { "Bide-Version": main.dataset.version, "Bide-Wait": document.hidden ? "" : "1" };
    const leaving = new AbortController();
    document.addEventListener("visibilitychange", () => leaving.abort(), { once: true, signal: leaving.signal });
    try {
      const response = await fetch(address, { headers: { ...headers, "Bide-Form": heardOf ?? formVersion ?? "" }, signal: leaving.signal });
      const text = await response.text();
      while (isPressing) await sleep(0.1);
      if (response.status === 200) takeOver(new DOMParser().parseFromString(text, "text/html"));
      return response.ok;
    } catch {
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
  if (main.dataset.version) follow();
}
