// Comments on the lines of a diff, and the files that are fetched only when they are unfolded.
"use strict";

function placeOf(line) {
  const { old, new: now, code } = line.querySelector(".numbers").dataset;
  if (!old && !now) return null;
  const path = JSON.parse(line.closest(".file").dataset.path);
  return JSON.stringify({ path, line: Number(now || old), removed: !now, code: JSON.parse(code) });
}

function lineAt(place) {
  const { path, line } = JSON.parse(place);
  const file = [...document.querySelectorAll(".takes-comments .file")].find((it) => JSON.parse(it.dataset.path) === path);
  const numbered = file?.querySelectorAll(`.line:has([data-new="${line}"], [data-old="${line}"])`) ?? [];
  return [...numbered].find((it) => placeOf(it) === place);
}

// Returns the text box of the comment at that place, which is made if there is none.
function commentAt(place) {
  const known = [...document.querySelectorAll("input[name=place]")].find((field) => field.value === place);
  if (known) return known.parentElement.querySelector("textarea");
  const { path, line, removed } = JSON.parse(place);
  const label = Object.assign(document.createElement("label"), { className: "comment" });
  const where = Object.assign(document.createElement("input"), { type: "hidden", name: "place", value: place });
  const box = Object.assign(document.createElement("textarea"), { name: "comment", rows: 2, dir: "auto" });
  label.append(removed ? `Comment on ${path}, removed line ${line}` : `Comment on ${path}:${line}`, where, box);
  document.getElementById("comments").append(label);
  lineAt(place)?.after(label);
  return box;
}

function commentOn(line) {
  const place = line?.closest(".takes-comments") && placeOf(line);
  if (place) commentAt(place).focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".numbers")) commentOn(target.parentElement);
  const file = target.closest(".file-list a");
  if (file) document.querySelector(file.hash).open = true;
});

document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || target.name !== "comment") return;
  const line = target.parentElement.previousElementSibling;
  if (line) Object.assign(line, { tabIndex: -1 }).focus();
  if (!target.value.trim()) target.parentElement.remove();
});

document.addEventListener("bide:drawn", () => {
  for (const label of document.querySelectorAll("#comments .comment")) {
    if (!label.contains(document.activeElement)) lineAt(label.querySelector("input").value)?.after(label);
  }
});

document.addEventListener("toggle", async ({ target }) => {
  const link = target.open && target.matches(".file") && target.querySelector("a[data-fetch]");
  if (!link) return;
  const response = await fetch(link.href).catch(() => null);
  // If that fails, the link stays, and leads to a page that says why.
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  link.parentElement.replaceWith(...page.querySelectorAll(".lines"));
  document.dispatchEvent(new Event("bide:drawn"));
}, true);
