"""The result type that pipeline stages return, and the summarising of their messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from tasks.store.manifest import Restatement

_MAX_LISTED_MESSAGES = 3


@dataclass(frozen=True)
class StageResult:
    """The messages and effects of a stage. Adding two results adds them field by field."""

    problems: list[str] = field(default_factory=list)
    """Error messages, any of which fails the run."""
    notes: list[str] = field(default_factory=list)
    """Informational messages."""
    warnings: list[str] = field(default_factory=list)
    """Messages that need attention but do not fail the run."""
    restatements: list[tuple[date, Restatement]] = field(default_factory=list)
    published_days: list[date] = field(default_factory=list)
    frame_count: int = 0
    """The number of frames of footage that were extracted."""

    def __add__(self, other: StageResult) -> StageResult:
        return StageResult(
            **{name: value + vars(other)[name] for name, value in vars(self).items()}
        )


def summarise_messages(messages: Sequence[str], description: str) -> list[str]:
    """Return a list of at most one message, so that many similar `messages` do not hide others.

    Two or more are joined as "COUNT DESCRIPTION: first; second; third; and N more", so
    `description` must be a plural phrase.
    """
    if len(messages) < 2:
        return list(messages)
    suffix = (
        f"; and {len(messages) - _MAX_LISTED_MESSAGES} more"
        if len(messages) > _MAX_LISTED_MESSAGES
        else ""
    )
    return [f"{len(messages)} {description}: {'; '.join(messages[:_MAX_LISTED_MESSAGES])}{suffix}"]
