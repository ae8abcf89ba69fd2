// Makes a part of the page match a fresh copy of it, and leaves alone all that is the same.
//
// An element keeps its identity by its id, so it keeps its focus, its scroll position and any selection. These marks
// say more:
//   data-fixed           It never changes. When it should, its id does, and a new element takes its place.
//   data-own             It was drawn for this person alone, so a fresh copy lacks it and it is not removed.
//   data-update="stay"   No row moves. One that has gone is struck out, and a new one goes at the end.
//                        Those that are named in `data-elsewhere` have only moved to another page of the list.
//   data-update="grow"   Entries are only added.
"use strict";
const morph = (() => {
  const isOwn = (node) => node.dataset?.own !== undefined;
  const LEFT_ALONE = "[data-fixed], textarea, select, input:not([type=hidden])";
  const THE_PERSONS = ["open", "autocomplete", "tabindex"];

  const children = (old, fresh) => {
    const wanted = new Set([...fresh.children].map((it) => it.id));
    for (const child of [...old.children]) if (child.id && !wanted.has(child.id) && !isOwn(child)) child.remove();
    const known = new Map([...old.children].filter((it) => it.id).map((it) => [it.id, it]));
    let next = old.firstChild;
    const pass = (drops) => {
      while (next && (isOwn(next) || drops(next))) {
        const passed = next;
        next = next.nextSibling;
        if (!isOwn(passed)) passed.remove();
      }
    };
    for (const node of [...fresh.childNodes].filter((it) => !isOwn(it))) {
      pass((it) => known.has(node.id) && !it.id);
      const same = node.id ? known.get(node.id) : !next?.id && next?.nodeName === node.nodeName ? next : null;
      if (same && same === next) next = next.nextSibling;
      else old.insertBefore(same ?? node, next);
      if (same) update(same, node);
    }
    pass(() => true);
  };

  const stay = (old, fresh) => {
    const rows = new Map([...fresh.children].map((row) => [row.id, row]));
    const elsewhere = new Set(fresh.dataset.elsewhere?.split(" "));
    for (const row of old.children) {
      rows.has(row.id) ? update(row, rows.get(row.id)) : row.classList.toggle("gone", !elsewhere.has(row.id));
      rows.delete(row.id);
    }
    old.append(...rows.values());
  };

  // If more has come than a page holds, the fresh copy's link to earlier entries stands in the gap.
  const grow = (old, fresh) => {
    const isAtTheEnd = old.scrollHeight - old.scrollTop - old.clientHeight < 8 && !getSelection().containsNode(old, true);
    const entries = [...fresh.children];
    old.append(...entries.slice(entries.findLastIndex((it) => document.getElementById(it.id)) + 1));
    if (isAtTheEnd) old.scrollTop = old.scrollHeight;
  };

  const update = (old, fresh) => {
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data !== fresh.data && (old.data = fresh.data));
    if (old.matches(LEFT_ALONE) || (old.matches("time") && old.dateTime === fresh.dateTime)) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (THE_PERSONS.includes(name) || old.getAttribute(name) === value) continue;
      value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
    }
    (({ stay, grow })[old.dataset.update] ?? children)(old, fresh);
  };
  return update;
})();
