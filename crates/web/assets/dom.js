// Builds and updates the page. Strings only ever become text nodes or attribute values, so a name cannot be markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Makes `parent` hold `children` by changing only what differs, which keeps focus, selection and scrolling. */
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, html("div", {}, children));
  // A node that has moved has lost the focus.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(shown, wanted) {
  const spare = Map.groupBy(shown.childNodes, kindOf);
  const nodes = [...wanted.childNodes].map((node) => {
    const old = spare.get(kindOf(node))?.shift();
    return old ? patch(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

function patch(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return shown;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
  return shown;
}
