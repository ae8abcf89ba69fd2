// Keeps what a person has typed for as long as their tab is open, until the server says that it was sent.
// A draft belongs to the nearest element with `data-draft`. No password is ever kept.
"use strict";
{
  const PREFIX = "draft ";
  const read = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name) ?? '{"texts": {}}');
  const write = (name, draft) => sessionStorage.setItem(PREFIX + name, JSON.stringify(draft));
  const names = () => Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
  const forget = (name) => sessionStorage.removeItem(PREFIX + name);
  const KEPT = "textarea, input[type=text], [data-draft=new] :is(select, input[type=datetime-local])";
  const isKept = (field) => field.matches(KEPT) && field.name && !field.name.startsWith("secret");
  const keyOf = (field) => (field.name === "comment" ? field.parentElement.querySelector("input").value : field.name);

  document.addEventListener("input", ({ target }) => {
    const name = target.closest("[data-draft]")?.dataset.draft;
    if (!name || !isKept(target)) return;
    const { texts } = read(name);
    // A comment is known by its place, which is JSON.
    if (target.value === target.defaultValue) delete texts[keyOf(target)];
    else texts[keyOf(target)] = target.value;
    // An edit is kept with what it was an edit of, so that the server can tell if that has changed since.
    const was = target.form.elements[`was-${target.name}`];
    if (was && target.name in texts) texts[was.name] = was.value;
    else if (was) delete texts[was.name];
    write(name, { texts });
  });

  document.addEventListener("submit", ({ target: form }) => {
    if (form.id === "sign-out") names().forEach(forget);
    for (const part of [form, ...form.querySelectorAll("[data-draft]")]) {
      const name = part.dataset.draft;
      if (name) write(name, { ...read(name), sentFrom: form.elements.page.value });
    }
  });

  const sent = new URLSearchParams(location.search).get("sent");
  names().filter((name) => sent && read(name).sentFrom === sent).forEach(forget);

  const restore = (part) => {
    for (const [key, text] of Object.entries(read(part.dataset.draft).texts)) {
      const field = key.startsWith("{") ? commentAt(key) : part.querySelector(`[name="${key}"]`);
      if (!field) continue;
      field.value = text;
      field.closest("details")?.setAttribute("open", "");
    }
  };

  // A card that has closed has no controls to put its draft back into.
  const giveBack = (form, name) => {
    const texts = Object.entries(read(name).texts).filter(([, text]) => text.trim());
    if (!texts.length) return;
    const label = Object.assign(document.createElement("label"), { className: "card" });
    const box = Object.assign(document.createElement("textarea"), { readOnly: true, rows: 3 });
    const place = (key) => (key.startsWith("{") ? `${JSON.parse(key).path}:${JSON.parse(key).line}: ` : "");
    box.value = texts.map(([key, text]) => place(key) + text).join("\n\n");
    label.append(`You wrote this on ${name}, and it was not sent`, box);
    form.before(label);
  };

  document.addEventListener("bide:drawn", () => {
    for (const form of document.querySelectorAll("main form:not([data-posted], [data-restored])")) {
      form.dataset.restored = "";
      [form, ...form.querySelectorAll("[data-draft]")].filter((part) => part.dataset.draft).forEach(restore);
      const open = form.dataset.formVersion?.split(" ") ?? [];
      const ofClosedCards = names().filter((name) => name.startsWith(`${form.dataset.ticket}.`) && !open.includes(name));
      ofClosedCards.forEach((name) => giveBack(form, name));
    }
  });
}
