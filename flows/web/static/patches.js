// Patches of JSON objects. Users choose some keys, so inherited properties must never be read.

function isPlainObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function getOwnProperty(object, key) {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Set the own property `key` of `object`, even if it is `__proto__`. */
export function setOwnProperty(object, key, value) {
  const descriptor = { value, writable: true, enumerable: true, configurable: true };
  Object.defineProperty(object, key, descriptor);
}

function listAllKeys(left, right) {
  return [...new Set([...Object.keys(left), ...Object.keys(right)])];
}

/** Return whether `left` and `right` have the same JSON text. */
export function isJsonEqual(left, right) {
  return JSON.stringify(left) === JSON.stringify(right);
}

/**
 * Return `{ before, after }`: deep copies of `oldObject` and `newObject` without their equal
 * subtrees or undefined values. Arrays and zones (objects with a `polygon`) are compared whole.
 */
export function computePatch(oldObject, newObject) {
  const before = {};
  const after = {};
  for (const key of listAllKeys(oldObject, newObject)) {
    const oldValue = getOwnProperty(oldObject, key);
    const newValue = getOwnProperty(newObject, key);
    if (isJsonEqual(oldValue, newValue)) continue;
    const shouldRecurse = isPlainObject(oldValue) && isPlainObject(newValue) && !newValue.polygon;
    const childPatch = shouldRecurse
      ? computePatch(oldValue, newValue)
      : { before: oldValue, after: newValue };
    setOwnProperty(before, key, childPatch.before);
    setOwnProperty(after, key, childPatch.after);
  }
  return JSON.parse(JSON.stringify({ before, after }));
}

/** Apply a patch to `target` in place. A key that only `before` has is deleted. */
export function applyPatch(target, { before, after }) {
  for (const key of listAllKeys(before, after)) {
    const [oldValue, newValue, targetValue] = [before, after, target].map((object) =>
      getOwnProperty(object, key),
    );
    if (newValue === undefined) {
      delete target[key];
    } else if (!isPlainObject(oldValue) || !isPlainObject(newValue)) {
      setOwnProperty(target, key, structuredClone(newValue));
    } else if (isPlainObject(targetValue)) {
      applyPatch(targetValue, { before: oldValue, after: newValue });
    } // Otherwise another tab has removed the object, and the server will reject the patch.
  }
}

/** Return the path, such as "/places/shop/capacity", of each value that a patch changes. */
export function listChangedPaths({ before, after }) {
  if (!isPlainObject(before) || !isPlainObject(after)) return [""];
  return listAllKeys(before, after).flatMap((key) =>
    listChangedPaths({
      before: getOwnProperty(before, key),
      after: getOwnProperty(after, key),
    }).map((path) => `/${key}${path}`),
  );
}
