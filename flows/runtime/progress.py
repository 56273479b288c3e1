"""Progress events, passed from the cluster to listeners such as the terminal's progress bar."""

from collections.abc import Callable

progress_listeners: list[Callable[[int, int, str], None]] = []
"""The callbacks of `report_progress`, which take (added frames, completed frames, label)."""


def report_progress(
    label: str, *, added_frame_count: int = 0, completed_frame_count: int = 0
) -> None:
    """Notify every listener of the current activity, which `label` describes.

    Both counts are increments: to the total of frames to process, and to the frames processed.
    """
    for listener in progress_listeners:
        listener(added_frame_count, completed_frame_count, label)


def pause_progress() -> None:
    """Hide the progress display until the next report, so other output can use the terminal."""
    report_progress("")
