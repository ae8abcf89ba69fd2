// Keys, for a desk. An element is pressed by the keys in its `data-key`, or focused if it takes text.
// Ctrl+Enter in any box presses the button that the nearest `data-sends` names.
"use strict";
{
  const step = (selector, by) => {
    const here = document.activeElement;
    const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    const further = [...document.querySelectorAll(selector)].filter((it) => here === document.body || here.compareDocumentPosition(it) & side);
    const next = (by > 0 ? further : further.reverse()).find((it) => it.checkVisibility() && !it.contains(here));
    if (next?.matches(".line, .hunk")) next.tabIndex = -1;
    next?.focus();
  };
  const ROWS = document.getElementById("beside") ? ".line" : ".row:not(.gone), .line";
  const moves = {
    j: () => step(ROWS, 1),
    k: () => step(ROWS, -1),
    n: () => step(".hunk", 1),
    p: () => step(".hunk", -1),
    "]": () => step(".file summary", 1),
    "[": () => step(".file summary", -1),
    c: () => commentOn(document.activeElement.closest(".line")),
    v: () => viewAndGoOn(),
  };

  const press = (element) => {
    if (!element) return;
    const folded = element.closest("details:not([open])");
    if (element.matches("textarea, input:not([type=checkbox])")) {
      if (folded) folded.open = true;
      element.focus();
    } else element.click();
  };

  const inABox = (event) => {
    const { key, target } = event;
    const finishes = key === "Enter" && (event.ctrlKey || event.metaKey);
    if (target.name === "comment" && (finishes || key === "Escape")) return leaveComment(target);
    if (key === "Escape") return target.blur();
    if (!finishes || event.repeat) return;
    event.preventDefault();
    const button = target.form?.querySelector(`button[name=do][value="${target.closest("[data-sends]")?.dataset.sends}"]`);
    if (!button || document.getElementById("overtaken")?.hidden !== false) return press(button);
    button.closest("details")?.setAttribute("open", "");
    button.focus();
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.isComposing) return;
    const dialog = document.querySelector("[role=alertdialog], :popover-open");
    if (dialog) {
      if (key === "Escape") press(dialog.querySelector("[value=nothing]"));
      if (key === "?" && dialog.popover) dialog.hidePopover();
      return;
    }
    const isAChoice = target.matches("[type=radio], [type=checkbox]");
    if (target.matches("textarea, select, input") && (!isAChoice || key === "Enter")) return inABox(event);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const element = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key.split(" ").includes(key));
    if (!element && !moves[key]) return;
    event.preventDefault();
    if (moves[key]) moves[key]();
    // A key that is held down was meant for the page before.
    else if (!event.repeat) press(element);
  });
}
