// The entrances of a site's places, and the direction in which each line leads in.
//
// A line is `{ cameraName, lineName }`. When an entrance is removed, its camera keeps
// `[placeName, lineName, direction]` in `former_entrances`, so that it can be restored as it was.

const OPPOSITE_DIRECTION = { forward: "backward", backward: "forward" };

function formatEntrance({ cameraName, lineName }, direction) {
  return `${cameraName}.${lineName}:${direction}`;
}

/** Return `{ cameraName, lineName, direction }` for `text`, which may be written by hand. */
export function parseEntrance(text) {
  const [, cameraName, lineName, direction] = text.match(/^(.*?)\.(.*):(.*)$/s);
  return {
    cameraName: cameraName.trim(),
    lineName: lineName.trim(),
    direction: direction.trim().toLowerCase(),
  };
}

function isAtLine(entranceText, line) {
  const { cameraName, lineName } = parseEntrance(entranceText);
  return cameraName === line.cameraName && lineName === line.lineName;
}

/** Return "forward" or "backward" if `line` is an entrance of `place`, and otherwise undefined. */
export function getEntranceDirection(place, line) {
  const entranceText = place.entrances.find((text) => isAtLine(text, line));
  return entranceText && parseEntrance(entranceText).direction;
}

/** Return the `[placeName, place]` entries in `state` that have an entrance at `line`. */
export function listPlacesAtLine(state, line) {
  return Object.entries(state.places ?? {}).filter(([, place]) =>
    getEntranceDirection(place, line),
  );
}

function listFormerEntrances(state, { cameraName, lineName }) {
  return (state.cameras[cameraName].former_entrances ?? []).filter(([, name]) => name === lineName);
}

function removeFormerEntrances(state, { cameraName }, entries) {
  const camera = state.cameras[cameraName];
  camera.former_entrances &&= camera.former_entrances.filter((entry) => !entries.includes(entry));
}

/** Return the direction that the arrow of `line` shows, if it is or ever was an entrance. */
export function findInwardDirection(state, line) {
  const place = listPlacesAtLine(state, line)[0]?.[1];
  return place ? getEntranceDirection(place, line) : listFormerEntrances(state, line).at(-1)?.[2];
}

/** Make `line` an entrance of `placeName`, in its former direction there, or else its arrow's. */
export function addEntrance(state, placeName, line) {
  const ownEntries = listFormerEntrances(state, line).filter(([name]) => name === placeName);
  const direction = ownEntries.at(-1)?.[2] ?? findInwardDirection(state, line) ?? "forward";
  removeFormerEntrances(state, line, ownEntries);
  state.places[placeName].entrances.push(formatEntrance(line, direction));
}

/** Remove the entrance of `placeName` at `line`. Throw an `Error` if it is the only one. */
export function removeEntrance(state, placeName, line) {
  const place = state.places[placeName];
  if (place.entrances.length === 1) {
    throw new Error("A place needs an entrance. Give it another first, or remove the place.");
  }
  recordFormerEntrance(state, placeName, line);
  place.entrances = place.entrances.filter((text) => !isAtLine(text, line));
}

/** Remove the place `placeName` from `state`, recording the directions of its entrances. */
export function removePlace(state, placeName) {
  for (const line of state.places[placeName].entrances.map(parseEntrance)) {
    recordFormerEntrance(state, placeName, line);
  }
  delete state.places[placeName];
}

function recordFormerEntrance(state, placeName, line) {
  const direction = getEntranceDirection(state.places[placeName], line);
  state.cameras[line.cameraName].former_entrances.push([placeName, line.lineName, direction]);
}

/** Remove every current and former entrance at `line`, which no longer exists. */
export function detachLine(state, line) {
  for (const [placeName] of listPlacesAtLine(state, line)) removeEntrance(state, placeName, line);
  removeFormerEntrances(state, line, listFormerEntrances(state, line));
}

/** Reverse every current and former entrance at `line`. */
export function reverseEntrances(state, line) {
  for (const [, place] of listPlacesAtLine(state, line)) {
    const entrance = formatEntrance(line, OPPOSITE_DIRECTION[getEntranceDirection(place, line)]);
    place.entrances = place.entrances.map((text) => (isAtLine(text, line) ? entrance : text));
  }
  for (const entry of listFormerEntrances(state, line)) entry[2] = OPPOSITE_DIRECTION[entry[2]];
}

/** Point the entrances at `line` to `newName`. A place that has both keeps that of `newName`. */
export function renameEntrances(state, line, newName) {
  const newLine = { ...line, lineName: newName };
  for (const [, place] of listPlacesAtLine(state, line)) {
    const replacements = getEntranceDirection(place, newLine)
      ? []
      : [formatEntrance(newLine, getEntranceDirection(place, line))];
    place.entrances = place.entrances.flatMap((text) =>
      isAtLine(text, line) ? replacements : text,
    );
  }
  for (const entry of listFormerEntrances(state, line)) entry[1] = newName;
}
