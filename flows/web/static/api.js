// The client of the set-up server's HTTP API.

import { createElement, createNote, replaceContent } from "./dom.js";

const POLL_INTERVAL_MS = 300;
const HTTP_UNPROCESSABLE_CONTENT = 422;

/** A request that the server rejected as invalid. Any other failure may be transient. */
export class RequestRejectedError extends Error {}

/** Return the relative URL of the API route `path`, with the object `query` as its query string. */
export function buildApiUrl(path, query = {}) {
  return `api/${path}?${new URLSearchParams(query)}`;
}

/**
 * Request the API route `path` with the parameters `query`, and return the parsed response.
 *
 * The request is a POST of `body` as JSON with `fetchOptions`, or a GET if `body` is omitted. Throw
 * a `RequestRejectedError` on status 422, and a plain `Error` on any other failure.
 */
export async function requestJson(path, query, body, fetchOptions = {}) {
  const options = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json" },
    ...fetchOptions,
  };
  const response = await fetch(buildApiUrl(path, query), options).catch(() => {
    throw new Error("peoplecount setup is not running: start it again");
  });
  const payload = await response.json().catch(() => ({}));
  if (response.ok) return payload;
  const message =
    typeof payload.detail === "string" ? payload.detail : `the server answered ${response.status}`;
  throw response.status === HTTP_UNPROCESSABLE_CONTENT
    ? new RequestRejectedError(message)
    : new Error(message);
}

/**
 * Start a job of `kind` with `body`, poll it until it finishes, and return the job.
 *
 * If `body` is omitted, attach to the latest job of `kind` for `query` instead. Show the progress
 * or the error in `statusElement`. Return null if there is no such job, if it fails, or if
 * `statusElement` is removed from the document.
 */
export async function runOrAttachJob(kind, query, body, statusElement) {
  try {
    let job = await requestJson(`jobs/${kind}`, query, body);
    while (job && !job.is_finished && statusElement.isConnected) {
      const progressAttributes =
        job.total_count > 1 ? { max: job.total_count, value: job.completed_count } : {};
      replaceContent(
        statusElement,
        createNote(`${job.description}…`),
        createElement("progress", progressAttributes),
      );
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
      job = await requestJson(`jobs/${kind}`, query);
    }
    if (job?.error) throw new Error(job.error);
    replaceContent(statusElement);
    return statusElement.isConnected ? job : null;
  } catch (error) {
    replaceContent(statusElement, createElement("p", { class: "error" }, error.message));
    return null;
  }
}

/**
 * Return the names of the inputs, such as "shapes", that have changed since the latest job of
 * `kind` for `query` began. Return null if the server cannot be reached, or has no such job.
 */
export async function fetchChangedInputs(kind, query) {
  const job = await requestJson(`jobs/${kind}`, query).catch(() => null);
  return job?.changed_inputs ?? null;
}

/** Return a notice that a result is hidden since `changedInputs` have changed, then `remedy`. */
export function createOutdatedNotice(changedInputs, remedy) {
  const inputsText = new Intl.ListFormat("en").format(changedInputs);
  return createElement("p", {}, `The ${inputsText} have changed since the last result. ${remedy}`);
}
