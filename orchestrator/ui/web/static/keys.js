// Keys, for a desk. An element with `data-key` is pressed by that key, or focused if it takes text.
"use strict";
{
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());

  const step = (selector, by) => {
    const here = document.activeElement;
    const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    const further = shown(selector).filter((it) => here === document.body || here.compareDocumentPosition(it) & side);
    const next = by > 0 ? further[0] : further.at(-1);
    if (next?.matches(".line, .hunk")) next.tabIndex = -1;
    next?.focus();
  };
  const moves = {
    j: () => step(".row:not(.gone), .line", 1),
    k: () => step(".row:not(.gone), .line", -1),
    n: () => step(".hunk", 1),
    p: () => step(".hunk", -1),
    "]": () => step(".file summary", 1),
    "[": () => step(".file summary", -1),
    c: () => commentOn(document.activeElement.closest(".line")),
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.isComposing) return;
    if (target.matches("textarea, select, input:not([type=radio], [type=checkbox])")) {
      const sends = key === "Enter" && (event.ctrlKey || event.metaKey) && target.dataset.sends;
      if (sends) target.form.querySelector(`button[value="${sends}"]`)?.click();
      if (key === "Escape") target.blur();
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const element = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === key);
    if (!element && !moves[key]) return;
    event.preventDefault();
    if (moves[key]) return moves[key]();
    if (element.matches("textarea, input")) {
      element.closest("details")?.setAttribute("open", "");
      element.focus();
      // A key that is held down, or that comes as the page appears, was meant for the page before.
    } else if (!event.repeat && performance.now() > 400) element.click();
  });
}
