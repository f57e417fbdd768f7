// Builds elements and brings them up to date. A string only ever becomes a text node, never markup.

/**
 * The names of the `on...` properties that each element was given.
 * @type {WeakMap<Node, string[]>}
 */
const handlerNames = new WeakMap();

/**
 * An element, as in `h("a.button", { href }, "Open")`. A `key` says which thing the element
 * stands for; see `render`.
 * @template {string} Selector
 * @param {Selector} selector A tag, and perhaps classes.
 * @param {Fields} [properties]
 * @param {Content[]} content
 * @returns {TagOf<Selector>}
 */
export function h(selector, properties = {}, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  fill(element, properties, content);
  return /** @type {any} */ (element);
}

/**
 * @param {string} tag
 * @param {Fields} properties
 * @param {Content[]} content
 */
export function svg(tag, properties, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  fill(element, properties, content);
  return element;
}

/**
 * An element of index.html.
 * @param {string} selector
 */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Makes the container hold this content, changing only what differs. So the focus, a selection and
 * scroll positions all stay. An element is reused only for one with the same tag and key, so a
 * control never becomes another.
 * @param {Element} container
 * @param {Content[]} content
 */
export function render(container, ...content) {
  updateChildren(container, nodesOf(content));
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {Fields} properties
 * @param {Content[]} content
 */
function fill(element, properties, content) {
  for (const [name, value] of Object.entries(properties)) {
    if (value !== false && value !== null && value !== undefined) setProperty(element, name, value);
  }
  for (const node of nodesOf(content)) element.append(node);
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {any} value
 */
function setProperty(element, name, value) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, value);
    handlerNames.set(element, [...(handlerNames.get(element) ?? []), name]);
  } else if (name === "style") {
    Object.assign(element.style, value); // The security policy forbids the attribute.
  } else {
    const attribute = name === "key" ? "data-key" : name;
    element.setAttribute(attribute, value === true ? "" : value);
  }
}

/** @param {Content} content @returns {Node[]} */
function nodesOf(content) {
  if (Array.isArray(content)) return content.flatMap(nodesOf);
  if (content instanceof Node) return [content];
  if (!content && content !== 0) return [];
  return [new Text(String(content))];
}

/** @param {Node} node */
function identityOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const key = node.getAttribute("data-key") ?? node.getAttribute("href") ?? node.classList[0];
  return `${node.nodeName} ${key}`;
}

/** @param {Element} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identityOf);
  const children = wanted.map((model) => {
    const node = spare.get(identityOf(model))?.shift();
    if (node) update(node, model);
    return node ?? model;
  });
  const gone = [...spare.values()].flat();
  if (isAimedAt(parent)) {
    for (const row of /** @type {Element[]} */ (gone)) row.classList.add("gone");
    return;
  }
  for (const node of gone) node.remove();
  let place = parent.firstChild;
  for (const node of children) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * While a mouse rests on a control in a table, no row comes, goes or moves.
 * @param {Element} parent
 */
function isAimedAt(parent) {
  if (parent.nodeName !== "TBODY" || !matchMedia("(hover: hover)").matches) return false;
  return parent.querySelector(":is(a, button, input):hover") !== null;
}

/**
 * Makes a node of the page equal to its model.
 * @param {Node} node
 * @param {Node} model
 */
function update(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of handlerNames.get(model) ?? [])
    Reflect.set(node, name, Reflect.get(model, name));
  updateAttributes(/** @type {HTMLElement} */ (node), /** @type {HTMLElement} */ (model));
  if (node instanceof HTMLInputElement) node.checked = model.hasAttribute("checked");
  const value = Reflect.get(model, "value");
  updateChildren(node, [...model.childNodes]);
  const holdsTyping = node.matches(":focus, [data-keeps-typing]");
  if (node.matches("select, input") && !holdsTyping) Reflect.set(node, "value", value);
}

/** @param {HTMLElement} element @param {HTMLElement} model */
function updateAttributes(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) === value) continue;
    if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
}
