"""The warnings that a camera's view has changed, and what became of its shapes."""

from collections.abc import Collection, Mapping

from tasks.pipeline.background_intervals import BackgroundInterval
from tasks.pipeline.extracted_footage import ExtractedFootage
from tasks.pipeline.result import summarise_messages
from tasks.pipeline.shape_placement import Placement
from tasks.timestamps import UNDATED, to_datetime


def describe_view_changes(
    footage: ExtractedFootage,
    placements: Mapping[BackgroundInterval, Placement],
    change_times_us: Collection[int],
) -> list[str]:
    """Return one warning for the `change_times_us` in `footage`, and one for unplaced shapes.

    `placements` is in time order. The shapes that its last interval lacks are left to the camera's
    health check, which repeats its alert on every night.
    """

    def format_start(interval: BackgroundInterval) -> str:
        segment = footage.segments[interval.segment_index]
        if segment.day == UNDATED:
            return f"in {segment.intervals[0].source}"
        return f"at {to_datetime(interval.start, footage.store.tzinfo):%Y-%m-%d %H:%M}"

    change_messages = []
    for time_us in change_times_us:
        if interval := next((item for item in placements if item.start == time_us), None):
            message = f"the view changed {format_start(interval)}, and a new one has begun."
            if names := placements[interval].transferred_names:
                message += f" These shapes have been carried over to it: {', '.join(names)}."
            change_messages.append(message)
    warnings = summarise_messages(change_messages, "new views")
    last_placement = next(reversed([*placements.values()]), None)
    for interval, placement in placements.items():
        if placement.unplaced_names and placement is not last_placement:
            warnings.append(
                f"the footage that begins {format_start(interval)} shows another view than these "
                f"shapes were drawn on: {', '.join(placement.unplaced_names)}. They are not used "
                "there. To count it, give the site file a view for that time."
            )
            break
    return warnings
