// Builds and updates elements. Text only ever becomes a text node or an attribute's value.

// h makes an element. Attributes and children that are false, null or undefined are left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) set(element, name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = value => value !== false && value !== null && value !== undefined;

function set(element, name, value) {
  if (name === "style") element.style.cssText = value; // the content security policy refuses it as an attribute
  else element.setAttribute(name, value);
}

// fill gives an element these children. It touches only what differs, so focus, selection and tooltips outlast a refresh.
export function fill(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

const keyOf = node => node.dataset?.key;

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    const kept = old?.nodeName === node.nodeName ? patch(old, node) : node;
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) set(node, name, value);
  }
  patchChildren(node, model);
  return node;
}
