// Small helps for forms. The other scripts set up each new part of a page when they hear `bide:drawn`.
"use strict";
document.documentElement.classList.add("has-script");
document.addEventListener("DOMContentLoaded", () => document.dispatchEvent(new Event("bide:drawn")));

// The style sheet keeps the pointer off a button that has just appeared, with an animation. This holds keys to the same.
// A second press is dropped too, since it could only be told that it had been done already.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  if (submitter?.closest(".decides")?.getAnimations().length || Date.now() - (form.sentAt ?? 0) < 1000) {
    event.preventDefault();
    return event.stopImmediatePropagation();
  }
  form.sentAt = Date.now();
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  const large = [...target.files].find((file) => file.size > target.dataset.largest);
  target.setCustomValidity(large ? `${large.name} is over 25 MB. Compress it, or attach only a part.` : "");
  target.reportValidity();
});

// A password control would join the lines of a secret such as a private key.
document.addEventListener("paste", (event) => {
  const { target } = event;
  const text = event.clipboardData.getData("text");
  if (!target.name?.startsWith("secret") || target.type !== "password" || !text.trim().includes("\n")) return;
  event.preventDefault();
  const box = Object.assign(document.createElement("textarea"), { name: target.name, className: "password" });
  box.value = target.value.slice(0, target.selectionStart) + text + target.value.slice(target.selectionEnd);
  box.spellcheck = false;
  target.replaceWith(box);
  box.focus();
});
