// What the browser keeps for one person in one project: drafts, the files that they have viewed, and their switches.
"use strict";
const kept = (() => {
  const PREFIX = `${document.documentElement.dataset.store}\n`;
  const DAYS = 30;
  const stored = (name) => JSON.parse(localStorage.getItem(PREFIX + name));
  const read = (name) => stored(name)?.value;
  const names = () => Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
  const forget = (name) => localStorage.removeItem(PREFIX + name);
  const write = (name, value) => localStorage.setItem(PREFIX + name, JSON.stringify({ value, at: Date.now() }));
  names().filter((name) => Date.now() - stored(name).at > DAYS * 86_400_000).forEach(forget);
  const whenAnotherTabChanges = (hear) =>
    addEventListener("storage", ({ key, oldValue }) => {
      if (!key?.startsWith(PREFIX)) return;
      const name = key.slice(PREFIX.length);
      hear(name, JSON.parse(oldValue)?.value, read(name));
    });
  return { read, write, forget, names, whenAnotherTabChanges };
})();

// A box with `data-remember` stays as it was left.
document.addEventListener("change", ({ target }) => {
  const name = target.dataset.remember;
  if (name) target.checked ? kept.write(name, true) : kept.forget(name);
});

document.addEventListener("bide:drawn", () => {
  for (const box of document.querySelectorAll("[data-remember]:not([data-remembered])")) {
    box.dataset.remembered = "";
    if (kept.read(box.dataset.remember)) box.checked = true;
  }
});

document.addEventListener("submit", ({ target }) => target.id === "sign-out" && kept.names().forEach(kept.forget));
