"""The wording of a figure with its status, shared by reports and the digest."""

from tasks.rollups.status import REASON_SEPARATOR, Cause, Status

_TEXT_WITHOUT_FIGURE = {
    Status.CLOSED: "closed",
    Status.IN_PROGRESS: "not counted yet",
    Status.UNRELIABLE: "unreliable",
}


def format_total(value: float | None, status: str, noun: str = "") -> str:
    """Format a sum or a maximum, followed by any `noun`, with the qualifier that `status` needs.

    An unreliable row's `value` is that of its trusted counts alone, and so is a lower bound.
    """
    if value is None:
        return _TEXT_WITHOUT_FIGURE.get(Status(status), "not counted")
    text = f"{value:,.0f} {noun}".rstrip()
    if status in (Status.PARTIAL, Status.UNRELIABLE):
        return mark_unreliable(f"at least {text}", status)
    return f"{text} so far" if status == Status.IN_PROGRESS else text


def mark_unreliable(text: str, status: str | None) -> str:
    """Return the figure `text`, with a qualifier if its `status` is unreliable."""
    return f"{text} (unreliable in part)" if status == Status.UNRELIABLE else text


def list_faults(reason: str | None) -> list[str]:
    """Return the causes in a row's `reason`, except that the rest is not counted yet."""
    return [
        text for text in (reason or "").split(REASON_SEPARATOR) if text and text != Cause.PENDING
    ]
