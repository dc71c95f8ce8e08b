// Puts each screen on the page, and the user's choices in the address.

import { choices, link } from "./address.js";
import { fill, h } from "./dom.js";
import { explanation } from "./explanation.js";
import { follow } from "./feed.js";
import { headline, instances, pipelines, pipelinesTitle } from "./fleet.js";
import { grid, moveFocus } from "./grid.js";
import { number, stamp } from "./parts.js";

const $ = selector => document.querySelector(selector);
const controls = document.querySelectorAll("main [name]");
const panel = $("#explanation");

function show(screen) {
  const { state, text, outage } = screen.headline;
  document.title = `${text} · Tidelock`;
  document.body.classList.toggle("outdated", Boolean(outage));
  $("#verdict").dataset.state = state;
  fill($("#verdict"), headline(screen));
  if (!screen.now) return; // the server has never answered

  fill($("#scope"), screen.namespace ? `Namespace ${screen.namespace}` : "All namespaces");
  fill($("#clock"), `As of ${stamp(screen.now)}`);
  fill($("#hardware"), !outage && screen.nodes > 0 && `Nodes that have it: ${number(screen.hardware)} of ${number(screen.nodes)}.`);
  fill($("#grid"), grid(screen));
  fill($("#pipelines-title"), pipelinesTitle(screen));
  fill($("#pipelines"), pipelines(screen));
  fill($("#instances"), instances(screen));
  fill($("#matching"), screen.matching > 0 && `${number(screen.instances.length)} of ${number(screen.matching)}, worst first`);
  showControls(screen.pipelines?.map(p => `${p.namespace}/${p.name}`) ?? []);
  showPanel(screen);
}

function showControls(pipelineNames) {
  const chosen = choices();
  const names = [...new Set([...pipelineNames, chosen.get("pipeline")])].filter(Boolean).sort();
  fill($("[name=pipeline]"), h("option", { value: "" }, "Any pipeline"), names.map(name => h("option", { "data-key": name }, name)));
  for (const control of controls) {
    const value = chosen.get(control.name) ?? "";
    if (control.value !== value) control.value = value;
  }
  const cleared = link({ text: "", state: "", trust: "", pipeline: "", rows: "" });
  Object.assign($("#clear"), { href: cleared, hidden: cleared === link({ rows: "" }) });
}

// opener gets the focus back when the panel closes.
let opener, shownSubject = "";

function showPanel(screen) {
  const e = screen.explanation;
  const subject = e ? [e.namespace, e.pipeline, e.node].join() : screen.missing ?? "";
  if (subject && !panel.contains(document.activeElement) && subject !== shownSubject) opener = document.activeElement;
  panel.hidden = !subject;
  fill(panel, subject && explanation(screen));
  if (subject === shownSubject) return;
  shownSubject = subject;
  panel.scrollTop = 0;
  (subject ? panel : opener)?.focus({ preventScroll: true });
}

const refresh = follow(choices, show);

function go(address, how = "pushState") {
  history[how](null, "", address);
  refresh();
}

addEventListener("hashchange", refresh);
for (const control of controls) {
  control.addEventListener("input", () => go(link({ [control.name]: control.value, rows: "" }), "replaceState"));
}
addEventListener("click", event => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault(); // following an empty fragment would scroll to the top
  go(anchor.href);
});
addEventListener("keydown", event => {
  if (event.key === "Escape" && !panel.hidden) go(link({ open: "", namespace: "" }));
  else moveFocus(event);
});

const theme = $("#theme");
theme.addEventListener("input", () => localStorage.theme = document.documentElement.style.colorScheme = theme.value);
theme.value = document.documentElement.style.colorScheme = localStorage.theme ?? "";
