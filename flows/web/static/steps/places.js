// The Places step: the site's places, with their entrances and opening hours.

import {
  createButton,
  createElement,
  createNote,
  createTable,
  makeUniqueName,
  replaceContent,
} from "../dom.js";
import {
  addEntrance,
  getEntranceDirection,
  listPlacesAtLine,
  parseEntrance,
  removeEntrance,
  removePlace,
} from "../entrances.js";
import { createInputField, createPersonCountField } from "../fields.js";
import { isJsonEqual } from "../patches.js";
import { editState, store } from "../store.js";

const DAY_NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/** Return the key of `dayName` in a place's `hours`, such as "mon". */
function toDayKey(dayName) {
  return dayName.slice(0, 3).toLowerCase();
}

/** Return `text` as a slug of a-z, digits and hyphens that starts with a letter, or is empty. */
function toSlug(text) {
  return text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^[^a-z]+|-$/g, "");
}

/** Return one `{ cameraName, lineName }` for each line name in any view of each camera. */
function listSiteLines() {
  return Object.entries(store.state.cameras).flatMap(([cameraName, { views }]) => {
    const lineNames = new Set(Object.values(views).flatMap((view) => Object.keys(view.lines)));
    return [...lineNames].map((lineName) => ({ cameraName, lineName }));
  });
}

/** Return the Places step, which adds, edits and removes the site's places. */
export function createPlacesStep() {
  const cardList = createElement("div");
  const noLinesNotice = createElement("div", {}, createNote("Draw a line at a door first."));
  const nameInput = createElement("input", {
    class: "grow",
    required: true,
    "aria-label": "The new place's name",
    "data-name": "new place",
    placeholder: "Central library",
  });
  const form = createElement(
    "form",
    { class: "row", onsubmit: handleSubmit },
    nameInput,
    createElement("button", { class: "primary" }, "Add the place"),
  );

  function handleSubmit(event) {
    event.preventDefault();
    const displayName = nameInput.value.trim();
    form.reset();
    addPlace(displayName);
  }

  function update() {
    replaceContent(cardList, Object.entries(store.state.places).map(createPlaceCard));
    noLinesNotice.hidden = listSiteLines().length > 0;
    form.hidden = !noLinesNotice.hidden;
  }

  const helpText =
    "A place adds up its entrances, and tells its visitors, " +
    "the people inside and how long they stay.";
  const element = createElement(
    "div",
    { class: "form-page" },
    createElement("h1", {}, "Places"),
    createNote(helpText),
    cardList,
    form,
    noLinesNotice,
  );
  return { element, update };
}

/**
 * Add a place `displayName`. Its entrance is one that a removed place of its name had, or else the
 * first unused line, or else the first line.
 */
function addPlace(displayName) {
  editState((state) => {
    const placeName = makeUniqueName(
      toSlug(displayName) || "place",
      Object.keys(state.places),
      "-",
    );
    const lines = listSiteLines();
    const formerLines = Object.entries(state.cameras).flatMap(([cameraName, camera]) =>
      camera.former_entrances
        .filter(
          ([name, lineName]) =>
            name === placeName && lines.some((line) => isJsonEqual(line, { cameraName, lineName })),
        )
        .map(([, lineName]) => ({ cameraName, lineName })),
    );
    const unusedLine = lines.find((line) => !listPlacesAtLine(state, line).length);
    state.places[placeName] = {
      entrances: [],
      hours: {},
      dated_hours: {},
      hours_on: {},
      closed: [],
      cameras: [],
      display_name: displayName,
    };
    addEntrance(state, placeName, formerLines.at(-1) ?? unusedLine ?? lines[0]);
  });
}

/** Return a table of the weekly hours of `place` over time and its one-off hours, if it has any. */
function createDatedHoursTable(place) {
  const formatWeek = (hoursByDayRange) =>
    Object.entries(hoursByDayRange)
      .map(([dayRange, hours]) => `${dayRange} ${hours}`)
      .join("; ") || "always open";
  const startDates = Object.keys(place.dated_hours).sort();
  const rows = [
    ...startDates.map((date) => [
      date ? `From ${date}` : `Before ${startDates[1]}`,
      formatWeek(place.dated_hours[date]),
    ]),
    ...Object.entries(place.hours_on).map(([date, hours]) => [`On ${date}`, hours]),
  ];
  return rows.length > 0 && createTable(["When", "Hours"], rows);
}

/** Return the card that edits `place`, whose key in the site's `places` is `placeName`. */
function createPlaceCard([placeName, place]) {
  /** Make one undoable edit, by calling `mutate` on a copy of the place. */
  const editPlace = (mutate) => editState((state) => mutate(state.places[placeName]));
  // Labels repeat across cards, and `replaceContent` identifies a control by its name.
  const buildNameAttribute = (label) => ({ "data-name": `${label} of ${placeName}` });

  /** Return a checkbox whose change calls `mutate` with a copy of the state and the new value. */
  function createCheckbox(label, isChecked, mutate) {
    const input = createElement("input", {
      type: "checkbox",
      checked: isChecked,
      ...buildNameAttribute(label),
      onchange: (event) => editState((state) => mutate(state, event.target.checked)),
    });
    return createElement("label", { class: "checkbox" }, input, label);
  }

  function createEntranceCheckbox(line) {
    const isEntrance = Boolean(getEntranceDirection(place, line));
    return createCheckbox(`${line.cameraName}: ${line.lineName}`, isEntrance, (state, isChecked) =>
      (isChecked ? addEntrance : removeEntrance)(state, placeName, line),
    );
  }

  function createCameraCheckbox(cameraName) {
    return createCheckbox(cameraName, place.cameras.includes(cameraName), (state, isChecked) => {
      const newPlace = state.places[placeName];
      newPlace.cameras = isChecked
        ? [...newPlace.cameras, cameraName]
        : newPlace.cameras.filter((name) => name !== cameraName);
    });
  }

  function createHoursField(dayName) {
    const dayKey = toDayKey(dayName);
    const isAlwaysOpen = !Object.keys(place.hours).length;
    const setHours = (text) =>
      editPlace((newPlace) => (newPlace.hours[dayKey] = text || undefined));
    return createInputField(dayName, place.hours[dayKey], setHours, {
      placeholder: isAlwaysOpen ? "always open" : "closed",
      ...buildNameAttribute(dayName),
    });
  }

  function copyMondayHoursToWeekdays() {
    editPlace(({ hours }) => {
      for (const dayName of DAY_NAMES.slice(1, 5)) hours[toDayKey(dayName)] = hours.mon;
    });
  }

  /** Return a button that shows `closedDate`, and removes it from the place's closed dates. */
  function createClosedDateButton(closedDate) {
    const removeClosedDate = () =>
      editPlace((newPlace) => {
        newPlace.closed = newPlace.closed.filter((date) => date !== closedDate);
      });
    return createButton(`${closedDate} ×`, removeClosedDate, {
      "aria-label": `Open on ${closedDate}`,
      ...buildNameAttribute(closedDate),
    });
  }

  const closedDateInput = createElement("input", {
    type: "date",
    name: "date",
    required: true,
    max: "9999-12-31",
    "aria-label": "A day on which it is closed",
    ...buildNameAttribute("closed date"),
  });

  function addClosedDate(event) {
    event.preventDefault();
    const closedDate = event.target.elements.date.value;
    event.target.reset();
    editPlace((newPlace) => {
      newPlace.closed = [...new Set([...newPlace.closed, closedDate])].sort();
    });
  }

  const setDisplayName = (text) => editPlace((newPlace) => (newPlace.display_name = text));
  const setCapacity = (capacity) => editPlace((newPlace) => (newPlace.capacity = capacity));
  const nonEntranceCameraNames = Object.keys(store.state.cameras).filter(
    (cameraName) =>
      !place.entrances.some((entrance) => parseEntrance(entrance).cameraName === cameraName),
  );
  return createElement(
    "div",
    { class: "card" },
    createElement(
      "div",
      { class: "fields" },
      createInputField(
        "Name",
        place.display_name || placeName,
        setDisplayName,
        buildNameAttribute("Name"),
      ),
      createPersonCountField(
        "Capacity",
        place.capacity,
        setCapacity,
        buildNameAttribute("Capacity"),
      ),
    ),
    createElement("h3", {}, "Entrances"),
    createNote("The arrow on each line shows the way in."),
    listSiteLines().map(createEntranceCheckbox),
    nonEntranceCameraNames.length > 0 && [
      createElement("h3", {}, "Other cameras that matter only while it is open"),
      nonEntranceCameraNames.map(createCameraCheckbox),
    ],
    createElement("h3", {}, "Opening hours"),
    createNote("Such as 09:00-17:00, or 09:00-12:30, 13:30-17:00, or 18:00-02:00."),
    createNote(
      "Once the place has been counted, a change holds from today, " +
        "and earlier days keep their hours.",
    ),
    createElement("div", { class: "fields" }, DAY_NAMES.map(createHoursField)),
    createElement(
      "div",
      { class: "row" },
      createButton(
        "Use Monday's hours up to Friday",
        copyMondayHoursToWeekdays,
        buildNameAttribute("copy hours"),
      ),
    ),
    createDatedHoursTable(place),
    createElement("h3", {}, "Closed days"),
    createElement(
      "form",
      { class: "row", onsubmit: addClosedDate },
      place.closed.map(createClosedDateButton),
      closedDateInput,
      createElement("button", buildNameAttribute("close"), "Close on that day"),
    ),
    createElement(
      "div",
      { class: "row" },
      createButton(
        "Remove the place",
        () => editState((state) => removePlace(state, placeName)),
        buildNameAttribute("remove"),
      ),
    ),
  );
}
