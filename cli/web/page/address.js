// The filters and the open subject live in the address's fragment, so that a view can be bookmarked, and Back works.

export const choices = () => new URLSearchParams(location.hash.slice(1));

// link is the present address with some changes. An empty value removes its choice.
export function link(changes) {
  const changed = choices();
  for (const [name, value] of Object.entries(changes)) {
    if (value) changed.set(name, value);
    else changed.delete(name);
  }
  return "#" + changed;
}

// nameOf writes a subject as `tidelock explain` takes it.
export function nameOf({ pipeline, node }) {
  if (!pipeline) return `node/${node}`;
  if (node) return `${pipeline}@${node}`;
  return isRelay({ pipeline }) ? pipeline : `pipeline/${pipeline}`;
}

export const isRelay = ({ pipeline }) => pipeline?.startsWith("relay/");

export const linkTo = subject => link({ open: nameOf(subject), namespace: subject.namespace });

export function isOpen(subject) {
  const chosen = choices();
  return chosen.get("open") === nameOf(subject) && (!subject.pipeline || chosen.get("namespace") === subject.namespace);
}
