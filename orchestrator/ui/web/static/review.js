// A diff: comments on its lines, the marks on files that have been viewed, its split view, and the lines fetched later.
"use strict";

function placeOf(line) {
  const { old, new: now } = line.querySelector(".numbers").dataset;
  if (!old && !now) return null;
  const path = JSON.parse(line.closest(".file").dataset.path);
  const code = line.dataset.code ? JSON.parse(line.dataset.code) : [...line.querySelector("code").textContent].slice(0, 500).join("");
  return JSON.stringify({ path, line: Number(now || old), removed: !now, code });
}

function placeOfComment(box) {
  return box.closest(".pending-comment").querySelector("[name=place]").value;
}

function lineAt(place) {
  const { path, line } = JSON.parse(place);
  const file = [...document.querySelectorAll(".takes-comments .file")].find((it) => JSON.parse(it.dataset.path) === path);
  const numbered = file?.querySelectorAll(`.line:has([data-new="${line}"], [data-old="${line}"])`) ?? [];
  return [...numbered].find((it) => placeOf(it) === place);
}

// Returns the text box of the comment at that place, which is made if there is none.
function commentAt(place) {
  const known = [...document.querySelectorAll("[name=comment]")].find((box) => placeOfComment(box) === place);
  if (known) return known;
  const { path, line, removed } = JSON.parse(place);
  const comment = document.getElementById("new-comment").content.firstElementChild.cloneNode(true);
  comment.querySelector("[name=place]").value = place;
  comment.querySelector("label span").textContent = removed ? `Comment on ${path}, removed line ${line}` : `Comment on ${path}:${line}`;
  document.getElementById("comments").append(comment);
  lineAt(place)?.after(comment);
  return comment.querySelector("textarea");
}

function commentOn(line) {
  const place = line?.closest(".takes-comments") && placeOf(line);
  if (place) commentAt(place).focus();
}

function leaveComment(box) {
  const line = lineAt(placeOfComment(box));
  line ? Object.assign(line, { tabIndex: -1 }).focus() : box.blur();
  if (!box.value.trim()) box.closest(".pending-comment").remove();
}

// The file that has the focus, or else the first in view that is not yet viewed.
function viewAndGoOn() {
  const files = [...document.querySelectorAll(".file:has(.viewed)")];
  const isViewed = (file) => file.querySelector(".viewed input").checked;
  const file = document.activeElement.closest(".file") ?? files.find((it) => !isViewed(it) && it.getBoundingClientRect().bottom > 100);
  if (!files.includes(file)) return;
  file.querySelector(".viewed input").click();
  const next = isViewed(file) && files.slice(files.indexOf(file)).find((it) => !isViewed(it));
  (next || file).querySelector("summary").focus({ preventScroll: true });
  (next || file).scrollIntoView();
}

{
  const countComments = () => {
    const count = [...document.querySelectorAll("[name=comment]")].filter((box) => box.value.trim()).length;
    const pending = document.querySelector("#composer .pending");
    if (!pending) return;
    pending.dataset.none ??= pending.textContent;
    pending.textContent = count ? `${count} ${count > 1 ? "comments are" : "comment is"} waiting to be sent.` : pending.dataset.none;
    pending.classList.toggle("has-some", count > 0);
  };

  const showViewed = () => {
    const boxes = [...document.querySelectorAll(".viewed input")];
    for (const box of boxes) {
      const file = box.closest(".file");
      if (file.classList.contains("is-viewed") === box.checked) continue;
      file.classList.toggle("is-viewed", box.checked);
      file.querySelector("details").open = !box.checked;
      document.querySelector(`.tree [href="#${file.id}"]`)?.classList.toggle("is-viewed", box.checked);
    }
    const progress = document.getElementById("progress");
    if (progress && boxes.length) progress.textContent = `${boxes.filter((it) => it.checked).length} of ${boxes.length} viewed`;
  };

  // The style sheet puts the two sides of a change apart, and an unchanged line is needed on both.
  const split = () => {
    const isSplit = document.getElementById("split")?.checked ?? false;
    document.querySelector(".changes")?.classList.toggle("split", isSplit);
    for (const line of isSplit ? document.querySelectorAll(".changes .line.same:not(:has(.copy))") : []) {
      const copy = Object.assign(document.createElement("div"), { className: "copy", ariaHidden: "true" });
      copy.append(...[...line.children].map((it) => it.cloneNode(true)));
      line.append(copy);
    }
  };

  const fetchLines = async (link) => {
    const gap = link.closest("[data-fetched]");
    if (gap.ariaBusy) return;
    gap.ariaBusy = "true";
    const response = await fetch(link.href).catch(() => null);
    const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    gap.ariaBusy = null;
    if (!response?.ok) {
      gap.querySelector(".danger")?.remove();
      const why = page.querySelector("[role=alert]")?.textContent ?? "The lines could not be fetched. Try again.";
      return gap.append(Object.assign(document.createElement("span"), { className: "danger", textContent: why }));
    }
    const hunk = gap.nextElementSibling;
    gap.replaceWith(...[...page.querySelectorAll("[data-fetched-from]")].flatMap((it) => [...it.children]));
    // A hunk's heading would now stand between two lines that follow each other.
    if (hunk?.matches(".run + .hunk")) hunk.replaceChildren();
    document.dispatchEvent(new Event("bide:drawn"));
  };

  const inView = new IntersectionObserver(
    (entries) => entries.filter((it) => it.isIntersecting).forEach((it) => fetchLines(it.target)),
    { rootMargin: "100%" },
  );

  // The rest is fetched unasked too, within reason, so that the browser's own search finds it.
  const MOST_LINES_UNASKED = 10_000;
  const fetchTheRest = async () => {
    for (const link of document.querySelectorAll("[open] > .lines .later a")) {
      if (document.getElementsByClassName("line").length > MOST_LINES_UNASKED) return;
      if (link.isConnected) await fetchLines(link);
    }
  };
  addEventListener("load", () => setTimeout(fetchTheRest, 200));

  document.addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches(".numbers")) commentOn(target.closest(".line"));
    if (target.matches("[data-cancel]")) {
      const box = target.closest(".pending-comment").querySelector("textarea");
      box.value = "";
      box.dispatchEvent(new Event("input", { bubbles: true }));
      leaveComment(box);
    }
    if (target.matches("a[data-fetch]") && !(event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      fetchLines(target);
    }
    const file = target.closest(".tree a");
    if (file) document.querySelector(`${file.hash} details`).open = true;
  });

  document.addEventListener("change", ({ target }) => {
    if (target.id === "split") split();
    if (!target.closest(".viewed")) return;
    showViewed();
    // Its heading may have been stuck to the top, far below where the folded file now is.
    target.closest(".file").scrollIntoView({ block: "nearest" });
  });
  document.addEventListener("input", ({ target }) => target.name === "comment" && countComments());
  document.addEventListener("bide:restored", countComments);
  document.addEventListener("bide:drawn", () => {
    for (const box of document.querySelectorAll("#comments [name=comment]:not(:focus)")) {
      lineAt(placeOfComment(box))?.after(box.closest(".pending-comment"));
    }
    for (const link of document.querySelectorAll(".later a")) inView.observe(link);
    showViewed();
    split();
    countComments();
  });
}
