"""Notification of nightly results through Apprise. Its URLs hold secrets, so none is ever shown."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from urllib.parse import quote

from pydantic import Field

from countcore.errors import InputError, PeoplecountError
from countcore.frozen_model import FrozenModel, compute_digest
from tasks.commands.results import RunResult
from tasks.commands.rollup_refresh import acknowledge_place_restatements
from tasks.config.site import Site
from tasks.reporting.digest import build_daily_digest
from tasks.storage_errors import format_user_error
from tasks.store.store import Store, load_json_model
from tasks.timestamps import ONE_DAY

_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")

log = logging.getLogger("peoplecount")


class _SentRecord(FrozenModel):
    """What was sent on one day, stored so that a site that runs hourly does not repeat it."""

    day: date
    messages: list[str] = Field(default=[], alias="remarks")
    has_digest: bool = False


def run_with_notifications(
    site: Site, run_nightly: Callable[[], RunResult], *, is_full_run: bool
) -> RunResult:
    """Call `run_nightly`, and send at most one notification to each `notify` URL of `site`.

    One is sent for an exception, which is then re-raised; for problems or warnings that are new
    today; and, if `is_full_run`, for the daily digest. Failed deliveries join the run's problems.
    The run's place restatements stay pending until they are delivered.
    """
    try:
        result = run_nightly()
    except Exception as error:
        cause = format_user_error(error) or f"an unexpected {type(error).__name__}"
        message = f"The run stopped: {cause}. Put that right; the next run catches up."
        for problem in _send_notification(site, "needs attention", [message]):
            log.error("%s", problem)
        raise
    delivery_problems = _notify_of_result(site, result, is_full_run) if site.keys.notify else []
    if not delivery_problems:
        acknowledge_place_restatements(Store(site.store_url), site, result.place_restatements)
    return replace(result, own_problems=[*result.own_problems, *delivery_problems])


def _notify_of_result(site: Site, result: RunResult, is_full_run: bool) -> list[str]:
    """Send `result` if it has new messages or the digest is due, and return delivery problems.

    The notification is recorded as sent only if every delivery succeeds.
    """
    store = Store(site.store_url)
    today = datetime.now(site.tzinfo).date()
    record_url = store.build_url("_sent", f"{compute_digest(site.url)}.json")
    record = load_json_model(record_url, _SentRecord)
    record = record if record and record.day == today else _SentRecord(day=today)
    messages = [*result.problems, *result.warnings]
    has_new_messages = not set(messages) <= set(record.messages)
    is_digest_due = site.keys.digest and is_full_run and not record.has_digest
    if not has_new_messages and not is_digest_due:
        return []
    lines = [*(f"- {message}" for message in messages), ""] if messages else []
    if is_digest_due:
        with suppress(PeoplecountError):  # `messages` already reports a corrupt file.
            lines += [
                f"{today - ONE_DAY:%A %Y-%m-%d}",
                *build_daily_digest(site, today - ONE_DAY),
                "",
            ]
    lines += [f"Report: {page_url}" for page_url in result.pages]
    subject = "needs attention" if messages else "yesterday's figures"
    problems = _send_notification(site, subject, lines)
    if not problems:
        record = _SentRecord(
            day=today,
            messages=[*record.messages, *messages],
            has_digest=record.has_digest or is_digest_due,
        )
        store.write_file(record_url, record.model_dump_json().encode())
    return problems


def _send_notification(site: Site, subject: str, lines: Sequence[str]) -> list[str]:
    """Send `lines` to each `notify` URL of `site`, and return a problem for each that fails."""
    if not site.keys.notify:
        return []
    import apprise

    logging.getLogger("apprise").disabled = True  # It would log URLs and server responses.
    problems = []
    for position, url_template in enumerate(site.keys.notify, 1):
        try:
            sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="peoplecount"))
            if not sender.add(_expand_secrets(url_template)):
                raise InputError("it is not a valid Apprise URL")
            title = f"{site.keys.name}: {subject}"
            if not sender.notify("\n".join(lines), title, body_format=apprise.NotifyFormat.TEXT):
                raise InputError("its server refused the message, or did not answer")
        except InputError as error:
            problems.append(f"address {position} of `notify` was not notified: {error}")
    return problems


def _expand_secrets(url_template: str) -> str:
    """Return `url_template` with each `${NAME}` replaced by that environment variable.

    A value in the user or password position is percent-encoded, so that it may hold any character.
    A variable that is unset or empty raises InputError.
    """

    def resolve_variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(f"the environment has no {match[1]}")
        is_credential = re.match(r"[^/?]*@", url_template[match.end() :])
        return quote(os.environ[match[1]], safe="") if is_credential else os.environ[match[1]]

    return _VARIABLE_PATTERN.sub(resolve_variable, url_template)
