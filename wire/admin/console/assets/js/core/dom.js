// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined | {[index: number]: Content, length: number}} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

const handlers = ['onclick', 'oninput', 'onchange', 'onsubmit'];

/** @param {Content} content @returns {Node[]} */
function nodesOf(content) {
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  if (content instanceof Node) return [content];
  return content || content === 0 ? [document.createTextNode(String(content))] : [];
}

/** @template {HTMLElement | SVGElement} E @param {E} element @param {Attributes} attributes @param {Content[]} content */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || (value === false && !name.startsWith('aria-'))) continue;
    if (handlers.includes(name)) Reflect.set(element, name, value);
    else if (name.startsWith('--')) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...nodesOf(content));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Content[]} content */
export const h = (tag, attributes = {}, ...content) => fill(document.createElement(tag), attributes, content);

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Content[]} content */
export const svg = (tag, attributes = {}, ...content) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, content);

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') ?? '' : ''}`;

/**
 * Makes parent's children look like content, keeping the elements that are there, so that focus, a selection
 * and a transition outlast a refresh. An element with a data-key is only ever kept for the same key.
 * @param {Element} parent @param {Content[]} content
 */
export function patch(parent, ...content) {
  const focused = document.activeElement;
  patchChildren(parent, nodesOf(content));
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) copy(node, old);
    return old ?? node;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  kept.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

/** @param {Node} from @param {Node} to */
function copy(from, to) {
  if (!(from instanceof Element && (to instanceof HTMLElement || to instanceof SVGElement))) {
    if (to.nodeValue !== from.nodeValue) to.nodeValue = from.nodeValue;
    return;
  }
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) === value) continue;
    if (name === 'style') to.style.cssText = value; // the page's policy forbids setting the attribute
    else to.setAttribute(name, value);
  }
  for (const name of handlers) Reflect.set(to, name, Reflect.get(from, name));
  patchChildren(to, [...from.childNodes]);
}
