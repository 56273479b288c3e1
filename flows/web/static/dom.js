// DOM construction and text formatting. Strings are inserted as text nodes, never parsed as HTML.

const SVG_TAGS = new Set(["svg", "g", "path", "circle", "text", "image"]);
const HANDLER_NAMES = ["onclick", "onchange", "onsubmit"];

/**
 * Return a new HTML or SVG element `tag` with `attributes` and `children`.
 *
 * An attribute in `HANDLER_NAMES` sets an event handler, and one whose value is true is set empty.
 * `children` may be nested in arrays. Attributes and children that are false, null or undefined
 * are omitted.
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLER_NAMES.includes(name)) element[name] = value;
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

function flattenChildren(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

/**
 * Replace the content of `parent` with `children`, which are given as for `createElement`.
 *
 * A control is identified by its `data-name`. One that `parent` already has is updated in place,
 * with its ancestors, so it keeps the focus, the caret and any uncommitted text. Its new copy is
 * discarded, so a handler must reach a control through its event, not through a variable.
 */
export function replaceContent(parent, ...children) {
  const unmatchedNodes = new Set(parent.childNodes);
  const namesByOldNode = new Map([...unmatchedNodes].map((node) => [node, listControlNames(node)]));
  const nodes = flattenChildren(children).map((child) => {
    if (!(child instanceof Node)) return new Text(child);
    const names = listControlNames(child);
    const oldNode =
      names.size > 0 &&
      unmatchedNodes
        .values()
        .find(
          (node) =>
            node.nodeName === child.nodeName && !names.isDisjointFrom(namesByOldNode.get(node)),
        );
    if (!oldNode) return child;
    unmatchedNodes.delete(oldNode);
    updateElement(oldNode, child);
    return oldNode;
  });
  for (const node of unmatchedNodes) node.remove();
  nodes.forEach((node, index) => {
    const nodeAtIndex = parent.childNodes[index] ?? null;
    if (node !== nodeAtIndex) parent.insertBefore(node, nodeAtIndex);
  });
}

/** Return the set of the `data-name` values of `node` and its descendants. */
function listControlNames(node) {
  const elements =
    node instanceof HTMLElement ? [node, ...node.querySelectorAll("[data-name]")] : [];
  return new Set(elements.map((element) => element.dataset.name).filter(Boolean));
}

/** Give `element` the attributes, handlers, children and value of `template`. */
function updateElement(element, template) {
  const { value, checked } = template;
  for (const name of element.getAttributeNames()) {
    if (!template.hasAttribute(name) && name !== "data-is-dirty") element.removeAttribute(name);
  }
  for (const attribute of template.attributes) {
    if (element.getAttribute(attribute.name) !== attribute.value) {
      element.setAttribute(attribute.name, attribute.value);
    }
  }
  for (const name of HANDLER_NAMES) element[name] = template[name];
  replaceContent(element, [...template.childNodes]);
  if (!element.matches("input, select")) return;
  // An input of a form is read on submission, and a half-typed time has no value yet.
  const isUncommitted =
    element.dataset.isDirty ||
    element.form ||
    (element.validity.badInput && element.matches(":focus"));
  if (element.type === "checkbox") element.checked = checked;
  else if (!isUncommitted && element.value !== value) element.value = value;
}

/** Return a button that shows `text`, calls `onClick` and has the additional `attributes`. */
export function createButton(text, onClick, attributes = {}) {
  return createElement(
    "button",
    { type: "button", "data-name": text, onclick: onClick, ...attributes },
    text,
  );
}

/** Return a paragraph that shows `text` in the small, muted style of help text. */
export function createNote(text) {
  return createElement("p", { class: "note" }, text);
}

/** Return a table with the header `columnTitles`, and a row for each array of values in `rows`. */
export function createTable(columnTitles, rows) {
  const createRow = (cellTag, values) =>
    createElement(
      "tr",
      {},
      values.map((value) => createElement(cellTag, {}, String(value))),
    );
  return createElement(
    "table",
    {},
    createRow("th", columnTitles),
    rows.map((values) => createRow("td", values)),
  );
}

/** Return `count` followed by `noun`, which gains an "s" unless `count` is 1: "1,200 files". */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Return the first of `baseName`, "`baseName` 2", "`baseName` 3", ... not in `existingNames`.
 *
 * `separator` precedes the numeric suffix. Names are compared case-insensitively.
 */
export function makeUniqueName(baseName, existingNames, separator = " ") {
  const lowerCaseNames = existingNames.map((name) => name.toLowerCase());
  let candidate = baseName;
  for (let suffix = 2; lowerCaseNames.includes(candidate.toLowerCase()); suffix++) {
    candidate = `${baseName}${separator}${suffix}`;
  }
  return candidate;
}
