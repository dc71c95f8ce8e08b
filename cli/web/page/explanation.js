// The panel that shows what `tidelock explain` prints.

import { isRelay, link, linkTo, nameOf } from "./address.js";
import { h } from "./dom.js";
import { axis, badge, mark, number, period, stamp, timeline, trust } from "./parts.js";

export function explanation({ explanation: e, missing, now }) {
  const close = h("a", { class: "close", href: link({ open: "", namespace: "" }), "aria-label": "Close", title: "Close (Esc)" }, "×");
  if (!e) return [close, h("p", { class: "empty" }, missing)];
  return [
    close,
    h("header", {},
      h("p", { class: "quiet" }, e.kind, e.namespace && ` in ${e.namespace}`),
      h("h2", {}, e.kind === "Instance"
        ? [h("a", { href: linkTo({ ...e, node: "" }) }, e.pipeline), "@", h("a", { href: linkTo({ node: e.node }) }, e.node)]
        : e.pipeline ?? e.node),
      h("p", { class: "standing" }, badge(e.state), e.reason !== e.state && h("code", {}, e.reason), e.trust && trust(e)),
      e.message && e.message !== e.findings?.[0].message && h("p", {}, e.message),
      h("p", { class: "quiet" }, e.meaning),
      e.last && h("p", {}, "Last said ", badge(e.last.state), ` ${e.last.reason}: ${e.last.message}`)),
    section("Instances", e.groups?.map(group)),
    section("Where it comes from", e.trail && [e.trail.map(hop), h("p", {}, e.blame)]),
    section("Findings", e.findings?.map(f => finding(f, e))),
    section("What to do", e.next && h("ol", { class: "next" }, e.next.map(({ text, command }) => h("li", {}, text, command && h("pre", {}, command))))),
    section("Verdicts over time", e.history && [
      timeline(e.history, now), axis(),
      h("ol", { class: "changes" }, e.history.toReversed().map(({ verdict, reason, since }) =>
        h("li", {}, h("time", { class: "quiet" }, stamp(since)), badge(verdict), reason !== verdict && reason))),
    ]),
    section("Steps", !e.findings?.some(f => f.faulty) && e.steps && steps(e.steps)),
    section("Details", e.facts && facts(e.facts.map(({ name, value }) => [name, value]))),
  ];
}

const section = (title, content) => content && h("section", { "data-key": title }, h("h3", {}, title), content);

const facts = pairs => h("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

function group({ verdict, reason, count, instances }) {
  return h("div", { class: "group" },
    h("p", { class: "standing" }, badge(verdict, `${number(count)} ${verdict}`), reason !== verdict && h("code", {}, reason)),
    h("p", { class: "names" },
      instances.map(i => h("a", { href: linkTo(i) }, nameOf(i))),
      count > instances.length && h("span", { class: "quiet" }, `and ${number(count - instances.length)} more`)));
}

function hop(at) {
  return h("div", { class: "group" },
    h("p", { class: "standing" }, badge(at.state), h("a", { href: linkTo(at) }, nameOf(at)), at.reason !== at.state && h("code", {}, at.reason)),
    h("p", { class: "quiet" }, at.message));
}

function finding(f, e) {
  const state = f.verdict ?? "Pending";
  const [sender, frames] = isRelay(e) ? ["Publisher", "Messages"] : ["Sender", "Frames"];
  return h("article", { class: "finding", "data-state": state },
    h("p", { class: "standing" }, badge(state, f.reason), f.at && h("time", { class: "quiet" }, stamp(f.at))),
    h("p", { class: "message" }, f.message),
    f.meaning && f.meaning !== e.meaning && h("p", { class: "quiet" }, f.meaning),
    facts([
      ["Expected", f.expected],
      ["Window", f.windowStart && f.windowEnd ? period(f.windowStart, f.windowEnd) : f.unnamed?.window],
      ["Step", !f.faulty && (f.step ?? f.unnamed?.step)], [sender, f.sender], [frames, f.frames ?? f.unnamed?.frames],
      ["Open", f.number ? `yes, as number ${f.number}` : f.acknowledged && "no, it was acknowledged"],
      ["Note", f.earlier && "This is about an earlier computation."],
    ]),
    f.faulty && steps(e.steps, f.faulty),
    f.faulty?.length > 1 && h("p", { class: "quiet" }, "The TA runs the marked steps as one stage, so the evidence cannot tell them apart."));
}

function steps(all, faulty = []) {
  return h("ol", { class: "steps" }, all.map(({ label, detail }, i) => h("li", { class: faulty.includes(i) && "faulty" },
    faulty.includes(i) ? mark() : h("i", { class: "dot" }),
    h("div", {}, h("b", {}, label), faulty.includes(i) && h("em", {}, "at fault"), detail && h("code", {}, detail)))));
}
