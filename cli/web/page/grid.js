// The nodes, in a band for each state.

import { choices, link, linkTo } from "./address.js";
import { h } from "./dom.js";
import { badge, mark, number } from "./parts.js";

// A band with more cells than this leaves their names to tooltips.
const maxNamed = 12;

export function grid(screen) {
  if (!screen.grid?.length) return h("p", { class: "empty" }, screen.nodes ? "No node passes the filters." : "No node to show.");
  const open = choices().get("open")?.match(/(?:^node\/|@)(.+)/)?.[1];
  return screen.grid.map(({ state, cells }) => {
    const named = cells.length <= maxNamed;
    return h("div", { class: "band", "data-key": state },
      h("a", { class: "label", href: link({ state: state !== "Unknown" && state }) }, badge(state), h("b", {}, number(cells.length))),
      h("div", { class: named ? "cells named" : "cells", role: "group", "aria-label": state }, cells.map(({ node, reason }, i) =>
        h("a", {
          "data-key": node, "data-node": node, "data-state": state, "aria-current": node === open, href: linkTo({ node }),
          title: `${node}: ${state}${reason === state ? "" : ` (${reason})`}`, tabindex: named || i === 0 ? 0 : -1,
        }, named && [mark(), node]))));
  });
}

// moveFocus lets the arrow keys cross a band, so that a thousand cells are one stop for Tab.
export function moveFocus(event) {
  const cell = event.target.closest("[data-node]");
  if (!cell || event.altKey || event.metaKey) return;
  const cells = [...cell.parentNode.children];
  const columns = cells.filter(other => other.offsetTop === cells[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  cells[cells.indexOf(cell) + step]?.focus();
}
