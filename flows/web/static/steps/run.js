// The Run step: the site-wide settings, and the commands that count the site.

import { requestJson } from "../api.js";
import { createElement, createNote, replaceContent } from "../dom.js";
import { createInputField } from "../fields.js";
import { editState, store } from "../store.js";

const LABEL_BY_SITE_KEY = { name: "The reports' title", store: "Where counts are stored" };

/** Return the Run step, which edits the site's name, store and schedule, and shows its commands. */
export function createRunStep() {
  const settingsSection = createElement("div", { class: "fields" });
  const commandsSection = createElement("div");
  let firstFootageDate = null;

  function update() {
    replaceContent(
      settingsSection,
      Object.entries(LABEL_BY_SITE_KEY).map(([key, label]) =>
        createInputField(label, store.state[key], (text) => setSiteKey(key, text)),
      ),
      createScheduleField(),
    );
    replaceContent(
      commandsSection,
      createElement("h2", {}, "Count what is there"),
      createNote("It ends by naming its report, which is also reports/latest.html in the store."),
      createCommandBlock("nightly", firstFootageDate ? ` --from ${firstFootageDate}` : ""),
      createElement("h2", {}, "Apply later changes to the past"),
      createNote("New lines, zones and weights count new footage until you do."),
      createCommandBlock("recount"),
      createElement("h2", {}, "Count every night"),
      createNote("Leave this running, or install it as a service."),
      createCommandBlock("serve"),
    );
  }

  /** Find the earliest date of any camera's footage, ignoring failed requests, and render again. */
  async function loadFirstFootageDate() {
    const requests = Object.keys(store.state.cameras).map((camera) =>
      requestJson("summary", { camera }).catch(() => ({})),
    );
    const summaries = await Promise.all(requests);
    [firstFootageDate] = summaries
      .map((summary) => summary.first)
      .filter(Boolean)
      .sort();
    update();
  }

  const element = createElement(
    "div",
    { class: "form-page" },
    createElement("h1", {}, "Run it"),
    createNote(`All is saved in ${store.file}.`),
    settingsSection,
    commandsSection,
  );
  return { element, update, onMount: loadFirstFootageDate };
}

function setSiteKey(key, value) {
  editState((state) => (state[key] = value));
}

/** Return a time input if the site's cron schedule runs once a day, and otherwise a text input. */
function createScheduleField() {
  const [minute, hour, ...dateFields] = store.state.schedule.split(" ");
  const isDaily = /^\d+ \d+$/.test(`${minute} ${hour}`) && dateFields.join("") === "***";
  if (!isDaily) {
    return createInputField("The schedule, as cron", store.state.schedule, (text) =>
      setSiteKey("schedule", text),
    );
  }
  const setDailyTime = (timeText) => {
    if (!timeText) return;
    setSiteKey("schedule", `${timeText.split(":").map(Number).reverse().join(" ")} * * *`);
  };
  const dailyTime = [hour, minute].map((digits) => digits.padStart(2, "0")).join(":");
  return createInputField("Count each night at", dailyTime, setDailyTime, { type: "time" });
}

/** Return a `<code>` block with the command that runs `subcommand` on the site, plus `suffix`. */
function createCommandBlock(subcommand, suffix = "") {
  return createElement("code", {}, store.command.replace(" serve ", ` ${subcommand} `) + suffix);
}
