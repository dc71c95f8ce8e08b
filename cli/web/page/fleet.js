// The headline, and the tables of pipelines, relays and instances.

import { isOpen, link, linkTo, nameOf } from "./address.js";
import { h } from "./dom.js";
import { axis, badge, mark, number, openBadge, timeline, trust } from "./parts.js";

export function headline({ headline: { text, outage, worst, open, openAt }, summary, warnings }) {
  return [
    mark(),
    h("div", {},
      h("h1", {}, text),
      outage && h("p", { class: "outage" }, outage),
      summary && h("p", { class: "quiet summary" }, summary.split(/(?<=\. )/).map(sentence => h("span", {}, sentence))),
      openAt && h("p", { class: "open" }, h("a", { href: linkTo(openAt), title: nameOf(openAt) }, openBadge(open))),
      warnings?.map(warning => h("p", { class: "warning" }, warning))),
    worst && !outage && h("a", { class: "button", href: linkTo(worst), title: nameOf(worst) }, "Explain the worst"),
  ];
}

const table = (titles, rows) => h("table", {},
  h("thead", {}, h("tr", {}, titles.map(title => h("th", { scope: "col" }, title)))),
  h("tbody", {}, rows));

const row = (subject, ...cells) => h("tr", { "data-key": `${subject.namespace}/${nameOf(subject)}`, "aria-current": isOpen(subject) },
  cells.map(cell => h("td", {}, cell)));

const name = (screen, subject, ...text) => h("a", { class: "name", href: linkTo(subject) },
  !screen.namespace && h("span", { class: "quiet" }, `${subject.namespace}/`), text);

const why = ({ reason, message, last }) => h("span", { class: "why", title: message }, reason, last && `, last said ${last.state}`);

const verdict = ({ verdict, open }) => [badge(verdict), open && h("div", { class: "open" }, openBadge(open))];

const reads = ({ namespace, reads: links, workers }) => links && h("div", { class: "quiet" },
  workers > 1 ? `${workers} workers read ` : "reads ",
  links.map(({ pipeline, offline, offlineNodes }, i) => [
    i > 0 && ", ", h("a", { href: linkTo({ namespace, pipeline }) }, pipeline),
    offline > 0 && h("span", { title: offlineNodes.join(", ") }, ` (${number(offline)} offline)`),
  ]));

const serves = ({ relay }) => relay?.broker && h("div", { class: "quiet" }, `${number(relay.clients)} client${relay.clients === 1 ? "" : "s"} at ${relay.broker}`);

export const pipelinesTitle = screen => screen.pipelines?.some(p => p.relay) ? "Pipelines and relays" : "Pipelines";

export function pipelines(screen) {
  if (!screen.pipelines?.length) {
    return h("p", { class: "empty" }, screen.namespace ? `No pipeline in namespace ${screen.namespace}. tidelock web -A shows every namespace.` : "No pipeline.");
  }
  return table([screen.pipelines.some(p => p.relay) ? "Name" : "Pipeline", "Verdict", "Rollout", "Trust", "Instances"], screen.pipelines.map(p => {
    const subject = { namespace: p.namespace, pipeline: p.name };
    return row(subject, [name(screen, subject, p.name), reads(p), serves(p)], verdict(p), why(p), trust(p),
      h("span", { class: "counts" }, p.counts?.map(({ verdict, count }) =>
        h("a", { href: link({ pipeline: `${p.namespace}/${p.name}`, state: verdict }), title: verdict, "aria-label": `${count} ${verdict}` },
          badge(verdict, number(count))))));
  }));
}

export function instances(screen) {
  if (!screen.instances?.length) return h("p", { class: "empty" }, "No instance to show.");
  return [
    table(["Instance", "Verdict", "Reason", "Trust", axis()], screen.instances.map(i =>
      row(i, name(screen, i, nameOf(i)), verdict(i), i.reason !== i.verdict && why(i), trust(i), timeline(i.history, screen.now)))),
    screen.instances.length < screen.matching && h("p", { class: "more" },
      screen.more ? h("a", { class: "button", href: link({ rows: screen.more }) }, "Show more") : "Use the filters to reach the rest."),
  ];
}
