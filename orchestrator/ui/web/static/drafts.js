// Keeps all that a person has typed or chosen, but for passwords and files, until it is known to have been sent.
//
// A draft belongs to the elements that have its name as `data-draft`, and has the values of each control that was
// changed. Sending it gives it a key, which the server stores along with what it does. The page that follows has that
// key in its address. If that page never came, the server is asked about the key.
//
// Every tab shows the same draft. Otherwise a button in one tab could drop, or send again, what was typed in another.
"use strict";
{
  const PREFIX = "draft ";
  const read = (name) => kept.read(PREFIX + name) ?? { fields: {} };
  const forget = (name) => kept.forget(PREFIX + name);
  const write = (name, draft) => (Object.keys(draft.fields).length ? kept.write(PREFIX + name, draft) : forget(name));
  const names = () => kept.names().filter((it) => it.startsWith(PREFIX)).map((it) => it.slice(PREFIX.length));
  const namesIn = (form) => [...new Set([form, ...form.querySelectorAll("[data-draft]")].map((it) => it.dataset.draft))].filter(Boolean);
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };

  // A comment is known by its place, which is JSON.
  const isComment = (key) => key.startsWith("{");
  const keyOf = (field) => (field.name === "comment" ? placeOfComment(field) : field.name);
  const controlsFor = (form, key) => (isComment(key) ? [commentAt(key)] : [...form.elements].filter((it) => it.name === key));
  const isChoice = (field) => ["radio", "checkbox"].includes(field.type);
  const drawnIndexOf = (select) => Math.max([...select.options].findIndex((it) => it.defaultSelected), 0);
  const isAsDrawn = (field) => {
    if (isChoice(field)) return field.checked === field.defaultChecked;
    if (field.options) return field.selectedIndex === drawnIndexOf(field);
    return field.value === field.defaultValue;
  };
  const valuesOf = (controls) =>
    controls.flatMap((it) => (it.files ? [...it.files].map((file) => file.name) : isChoice(it) && !it.checked ? [] : it.value));

  document.addEventListener("input", ({ target }) => {
    const name = target.closest("[data-draft]")?.dataset.draft;
    if (!name || !target.name || target.name.startsWith("secret")) return;
    const { fields } = read(name);
    const [key, form] = [keyOf(target), target.form];
    const controls = isComment(key) ? [target] : controlsFor(form, key);
    // A page that has come back from a button is drawn with what was typed, so that says nothing about what is new.
    const isUnchanged = isComment(key) ? !target.value.trim() : controls.every(isAsDrawn) && !isPosted;
    if (isUnchanged) delete fields[key];
    else fields[key] = valuesOf(controls);
    // An edit is kept with what it was an edit of, so that the server can tell if that has changed since.
    const was = form.elements[`was-${key}`];
    if (was && isUnchanged) delete fields[was.name];
    else if (was) fields[was.name] = [was.value];
    write(name, { fields });
  });

  document.addEventListener("submit", ({ target: form }) => {
    if (!form.elements.key) return;
    const drafts = namesIn(form).map((name) => [name, read(name)]).filter(([, draft]) => Object.keys(draft.fields).length);
    // A draft that has not changed since it was last sent goes with the same key, so that it is never applied twice.
    const keys = new Set(drafts.map(([, draft]) => draft.key));
    const key = (keys.size === 1 && [...keys][0]) || crypto.getRandomValues(new BigUint64Array(2)).join("");
    form.elements.key.value = key;
    for (const [name, draft] of drafts) write(name, { ...draft, key });
  });

  const labelOf = (control) => control.closest("fieldset") ?? control.closest("label");
  const resetToAsDrawn = (form, key) => {
    if (isComment(key)) return commentAt(key).closest(".pending-comment").remove();
    for (const it of controlsFor(form, key).filter((it) => !it.files)) {
      if (isChoice(it)) it.checked = it.defaultChecked;
      else if (it.options) it.selectedIndex = drawnIndexOf(it);
      else it.value = it.dataset.drawn ?? it.defaultValue;
      labelOf(it)?.classList.remove("restored");
    }
  };

  // Puts a draft into its controls, and returns the words for what then differs from the page as it was drawn.
  const restore = (form, name) => {
    const restored = [];
    for (const [key, values] of Object.entries(read(name).fields)) {
      const controls = controlsFor(form, key);
      const [first] = controls;
      if (!first) continue;
      const isThere = `${valuesOf(controls)}` === `${values}`;
      if (first.files && !isThere && values.length) restored.push(`not the files (choose ${values.join(" and ")} again)`);
      if (first.files) continue;
      // A hidden control has no default apart from its value.
      if (first.type === "hidden") first.dataset.drawn ??= first.value;
      for (const it of isThere ? [] : controls) isChoice(it) ? (it.checked = values.includes(it.value)) : (it.value = values[0]);
      if (first.type === "hidden" || controls.every(isAsDrawn)) continue;
      const label = labelOf(first);
      label.classList.add("restored");
      if (!isComment(key)) first.closest("details")?.setAttribute("open", "");
      restored.push(isComment(key) ? "comments" : (label.querySelector("legend") ?? label).firstChild.textContent.trim());
    }
    return restored;
  };

  const discardButton = (discarded) =>
    make("button", { type: "button", className: "quiet", onclick: () => (discarded.forEach(forget), location.reload()) }, "Discard it");

  const show = (form, ...contents) => {
    const notice = make("div", { className: "notice draft", role: "status" }, ...contents);
    notice.dataset.own = "";
    (form.querySelector("#composer") ?? form).prepend(notice);
    return notice;
  };

  const restoreAndSaySo = (form) => {
    const own = namesIn(form);
    const restored = [...new Set(own.flatMap((name) => restore(form, name)))];
    form.querySelector(".draft.is-back")?.remove();
    if (restored.length && !isPosted) {
      show(form, `Your unsent draft is back: ${restored.join(", ")}. `, discardButton(own)).classList.add("is-back");
    }
    document.dispatchEvent(new Event("bide:restored"));
  };

  // A card that has closed has no controls to put its draft back into.
  const giveBack = (form, name) => {
    const typed = Object.entries(read(name).fields).filter(([key, [text]]) => !key.startsWith("choice") && text?.trim());
    if (!typed.length || form.querySelector(".given-back")) return forget(name);
    const place = (key) => (isComment(key) ? `${JSON.parse(key).path}:${JSON.parse(key).line}: ` : "");
    const box = make("textarea", { readOnly: true, rows: 3, value: typed.map(([key, [text]]) => place(key) + text).join("\n\n") });
    show(form, make("label", {}, `You wrote this on ${name}, and it was not sent`, box), discardButton([name]));
  };

  const wasSent = async (name) => {
    const { key } = read(name);
    const response = key && (await fetch(`/sent/${key}`).catch(() => null));
    return response?.ok && (await response.json()) && read(name).key === key;
  };

  const forgetIfSent = async (asked) => {
    const sent = await Promise.all(asked.map(wasSent));
    if (!sent.includes(true)) return false;
    asked.filter((_, index) => sent[index]).forEach(forget);
    sessionStorage.setItem("was sent", location.href);
    location.reload();
    return true;
  };

  const isPosted = Boolean(document.querySelector("[data-posted]"));
  const handled = new Set();
  const takeUp = async (form) => {
    const own = namesIn(form);
    const open = [...own, ...(form.dataset.open?.split(" ") ?? [])];
    const fresh = own.filter((name) => !handled.has(name));
    // An update can overtake the answer to a button. The page that follows will see to the drafts that it sent.
    const isOnItsWay = (name) => read(name).key === form.elements.key.value;
    const hasClosed = (name) => name.startsWith(`${form.dataset.ticket}.`) && !open.includes(name);
    const closed = names().filter((name) => hasClosed(name) && !isOnItsWay(name) && !handled.has(`closed ${name}`));
    for (const name of [...fresh, ...closed.map((it) => `closed ${it}`)]) handled.add(name);
    if (fresh.some((name) => names().includes(name))) restoreAndSaySo(form);
    if (!(await forgetIfSent([...fresh, ...closed]))) closed.forEach((name) => giveBack(form, name));
  };

  const address = new URL(location);
  names().filter((name) => read(name).key && read(name).key === address.searchParams.get("sent")).forEach(forget);
  // This also makes a page that answered a button into one that a reload only fetches.
  address.searchParams.delete("sent");
  history.replaceState(null, "", address);

  const forms = [...document.querySelectorAll("main form:has([data-draft]), main form[data-draft], #acting[data-ticket]")];
  // Otherwise the browser puts back texts of its own, which may have been sent.
  for (const form of forms) form.autocomplete = "off";
  if (forms.length && sessionStorage.getItem("was sent") === location.href) {
    show(forms[0], "What you last wrote here was sent.").classList.add("good");
  }
  sessionStorage.removeItem("was sent");
  document.addEventListener("bide:drawn", () => forms.forEach(takeUp));
  kept.whenAnotherTabChanges((changed, before, now) => {
    const form = forms.find((it) => namesIn(it).some((name) => PREFIX + name === changed));
    if (!form || JSON.stringify(before?.fields) === JSON.stringify(now?.fields)) return;
    const dropped = Object.keys(before?.fields ?? {}).filter((key) => !now?.fields[key]);
    // Such a page was drawn with the draft in it, so it has nothing else to go back to.
    if (dropped.length && isPosted) return location.reload();
    for (const key of dropped) resetToAsDrawn(form, key);
    restoreAndSaySo(form);
  });
  // A page that the browser has kept whole still shows what may since have been sent.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}
