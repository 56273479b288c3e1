"""Terminal output: messages, tables and the progress bar."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flows.runtime import progress

if TYPE_CHECKING:
    from tasks.reporting.pages.page import Table

_DEFAULT_MAX_MESSAGE_COUNT = 20  # keeps a long list from scrolling the result off the screen


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters and surrogates replaced by backslash escapes.

    A file name may contain any character, and the terminal must not interpret it.
    """
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def print_message(text: str = "") -> None:
    """Print `text` as one line on standard output, with control characters escaped."""
    print(escape_control_characters(text), flush=True)


def print_error(text: str) -> None:
    """Print `text` on standard error after the program's name, with control characters escaped."""
    print(f"peoplecount: {escape_control_characters(text)}", file=sys.stderr, flush=True)


def print_messages(
    messages: Sequence[str], *, max_message_count: int = _DEFAULT_MAX_MESSAGE_COUNT
) -> None:
    """Print the first `max_message_count` of `messages`, and then how many were omitted, if any."""
    for message in messages[:max_message_count]:
        print_message(message)
    if len(messages) > max_message_count:
        print_message(f"and {len(messages) - max_message_count} more")


def format_text_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], is_numeric: Sequence[bool]
) -> str:
    """Return a plain-text table with an underlined `header` and a final newline.

    `is_numeric` has one flag per column. Numeric columns are aligned right, and the others left.
    """
    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    justifiers = [str.rjust if is_right_aligned else str.ljust for is_right_aligned in is_numeric]
    layouts = (zip(justifiers, line, widths, strict=True) for line in lines)
    return "".join(
        "  ".join(justify(cell, width) for justify, cell, width in layout).rstrip() + "\n"
        for layout in layouts
    )


def print_table(table: Table) -> None:
    """Print `table` as plain text on standard output. Print nothing if it has no rows."""
    if table.rows:
        is_numeric = [index >= table.text_column_count for index in range(len(table.header))]
        print(format_text_table(table.header, table.rows, is_numeric), end="", flush=True)


@contextmanager
def show_progress_bar(*, is_enabled: bool) -> Iterator[None]:
    """Display the progress reported within the context as a bar, and erase the bar on exit.

    Nothing is displayed unless `is_enabled` is true and standard error is a terminal.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

    columns = SpinnerColumn(), BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not (is_enabled and console.is_terminal),
        speed_estimate_period=300,
    ) as bar:
        task_id = bar.add_task("Starting", total=None, start=False)
        task = bar.tasks[0]

        def update_bar(added_frame_count: int, completed_frame_count: int, label: str) -> None:
            if not label:
                bar.live.stop()
                return
            bar.start()
            if total_frame_count := (task.total or 0) + added_frame_count:
                bar.start_task(task_id)
                bar.update(task_id, total=total_frame_count, advance=completed_frame_count)
            if task.completed < total_frame_count:
                label = f"{task.completed:,.0f} of {total_frame_count:,.0f} frames"
                if task.completed:
                    label += f", {task.completed / (task.elapsed or 1):,.0f} a second"
            bar.update(task_id, description=label)

        progress.progress_listeners.append(update_bar)
        try:
            yield
        finally:
            progress.progress_listeners.remove(update_bar)
