"""The page of the `evaluate` command."""

import pyarrow as pa

from tasks.analysis.evaluation import Evaluation
from tasks.analysis.time_series import read_predicted_counts
from tasks.formatting import format_number
from tasks.reporting.pages import charts, shared_sections
from tasks.reporting.pages.page import Chapter, Page, Section, Table


def build_evaluation_page(evaluation: Evaluation) -> Page:
    """Return the page that shows the scores, findings and charts of `evaluation`."""
    footage_list, candidates = evaluation.footage_list, evaluation.candidates
    scores = evaluation.build_scores_table()
    findings = evaluation.describe_findings()
    line_scores = evaluation.build_shape_scores_table("lines")
    zone_scores = evaluation.build_shape_scores_table("zones")
    sections = [_build_error_summary_section(evaluation, findings)] if len(scores) else []
    if len(line_scores):
        note = "The error is that of both directions' totals, over the true total."
        sections.append(Section("Lines", note=note, table=format_line_scores(line_scores)))
    if len(zone_scores):
        note = "MAE and bias are in people. The mean wait is in seconds."
        sections.append(Section("Zones", note=note, table=format_zone_scores(zone_scores)))
    if findings and not len(scores):
        sections.append(
            Section("Old against new" if candidates[1:] else "Left out", messages=findings)
        )
    sections += [
        _build_time_series_section(evaluation, index) for index in range(len(footage_list))
    ]
    if len(scores):
        sections += [
            _build_crowd_size_section(evaluation),
            Section(
                "All figures", note="In people, except MRE.", table=format_count_scores(scores)
            ),
        ]
    for candidate in [candidate for candidate in candidates if candidate.segments_by_footage][:1]:
        title = f"{candidate.name} on {footage_list[0].name}"
        sections += shared_sections.build_peak_frame_sections(
            footage_list[0],
            candidate.segments_by_footage[0],
            read_predicted_counts(footage_list[0], candidate.segments_by_footage[0]),
            title,
        )
    named_weights = [(candidate.name, candidate.weights) for candidate in candidates]
    sections.append(shared_sections.build_calibration_section(named_weights))
    footage_names = [footage.name for footage in footage_list]
    return Page("Evaluation", ", ".join(footage_names), [Chapter(sections)])


def format_count_scores(scores: pa.Table) -> Table:
    """Return `scores`, which holds the count's error metrics, formatted for display."""
    formats = {"frames": "d", "MAE": ".2f", "MRE": ".1%", "RMSE": ".2f", "bias": "+.2f"}
    return _format_scores(scores, "model", formats)


def format_line_scores(scores: pa.Table) -> Table:
    """Return `scores`, which holds the lines' totals and errors, formatted for display."""
    formats = {"forward": ".1f", "true forward": ".0f", "backward": ".1f", "true backward": ".0f"}
    return _format_scores(scores, "line", formats | {"error": ".1%"})


def format_zone_scores(scores: pa.Table) -> Table:
    """Return `scores`, which holds the zones' errors and waits, formatted for display."""
    wait_formats = {"wait seconds": ".1f", "true wait seconds": ".1f"}
    return _format_scores(
        scores, "zone", {"frames": "d", "MAE": ".2f", "bias": "+.2f"} | wait_formats
    )


def _format_scores(scores: pa.Table, name_column: str, format_by_heading: dict[str, str]) -> Table:
    """Return the columns footage, weights and `name_column`, then those of `format_by_heading`.

    A heading's column name is the heading in lower case, with underscores for spaces.
    """
    text_columns = ["footage", "weights", name_column]
    rows = [
        [
            *(row[column] for column in text_columns),
            *(
                format_number(row[heading.lower().replace(" ", "_")], format_spec)
                for heading, format_spec in format_by_heading.items()
            ),
        ]
        for row in scores.to_pylist()
    ]
    return Table([*text_columns, *format_by_heading], rows, len(text_columns))


def _build_error_summary_section(evaluation: Evaluation, findings: list[str]) -> Section:
    """Return a table of "MAE (MRE)" by footage and candidate, followed by `findings`."""
    # The rows are ordered by footage and then by candidate. Cells 4 and 5 are the MAE and the MRE.
    score_rows = iter(format_count_scores(evaluation.build_scores_table()).rows)
    rows = [
        [
            footage.name,
            *(
                f"{row[4]} ({row[5]})"
                for _, row in zip(evaluation.candidates, score_rows, strict=False)
            ),
        ]
        for footage in evaluation.footage_list
    ]
    header = [
        "footage",
        *(
            f"{candidate.name} ({candidate.weights.model.name})"
            for candidate in evaluation.candidates
        ),
    ]
    note = "Mean absolute error in people, with the mean relative error in brackets."
    return Section("Error", note=note, table=Table(header, rows), messages=findings)


def _build_time_series_section(evaluation: Evaluation, footage_index: int) -> Section:
    """Return a chart of each candidate's count over time in one footage, with any ground truth."""
    footage = evaluation.footage_list[footage_index]
    all_series = [
        shared_sections.PeopleSeries(
            candidate.name, result.timestamps_us, result.durations_seconds, result.people_counts
        )
        for candidate, result in zip(
            evaluation.candidates, evaluation.results_by_footage[footage_index], strict=True
        )
    ]
    if ground_truth := footage.ground_truth:
        all_series.append(
            shared_sections.PeopleSeries(
                "truth", ground_truth.timestamps_us, 0, ground_truth.person_counts, "truth"
            )
        )
    return Section(
        f"People over time in {footage.name}",
        chart=shared_sections.build_people_chart(footage, all_series),
    )


def _build_crowd_size_section(evaluation: Evaluation) -> Section:
    """Return a bar chart of each candidate's MAE, with the labelled frames binned by true count."""
    chart = charts.build_bar_chart(
        *evaluation.compute_mae_by_crowd_size(), "MAE, by the people in the frame"
    )
    return Section("Error by crowd size", chart=chart)
