"""Dispatch of a parsed command, and printing of its result. Libraries are imported lazily."""

import os
import sys
from contextlib import ExitStack, redirect_stdout
from importlib import import_module
from typing import Any

import flows
from countcore.errors import InputError
from flows.cli import logging_config, output
from flows.cli.app import get_command_function
from flows.cli.output import print_error, print_message, print_messages, print_table
from flows.runtime import local_cluster
from flows.runtime.fast_import import freeze_gc
from flows.runtime.server import is_api_url_configured, start_prefect_server
from tasks import files

CommandOptions = dict[str, Any]
"""A command's arguments, by parameter name."""

# These commands exist to print, so --quiet does not suppress their standard output.
_ALWAYS_PRINTING_COMMANDS = ("status", "preview", "query", "setup")


def run_command(command: str, options: CommandOptions) -> list[str]:
    """Run `command`, print its result, and return the problems that make it fail, if any.

    Also configure logging, and remove `verbose`, `quiet` and `dry_run` from `options`.
    """
    verbose, quiet = options.pop("verbose"), options.pop("quiet")
    if verbose and quiet:
        raise InputError("give --verbose or --quiet, not both")
    logging_config.configure_logging(verbose=verbose, quiet=quiet, is_service=command == "serve")
    if options.pop("dry_run", False):
        command = "preview"
        options = {name: options[name] for name in ("site", "camera", "first", "last")}
    _validate_locations(command, options)
    with ExitStack() as stack:
        if quiet and command not in _ALWAYS_PRINTING_COMMANDS:
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))  # noqa: PTH123
        if command == "query":
            import_module("flows.cli.query_output").write_query_output(**options)
            return []
        if command == "serve":
            _run_service(**options)
            return []
        if command in flows.FLOW_MODULES:
            return _print_result(command, _run_flow(command, options, quiet=quiet), options)
        return _print_result(command, get_command_function(command)(**options), options)


def _validate_locations(command: str, options: CommandOptions) -> None:
    """Raise InputError if a path or URL in `options` is invalid, or a required one is missing.

    This runs before any server starts, and before Prefect can record a URL with credentials.
    """
    options_allowing_missing_file = {"detector", "store", "out"}
    if command in ("evaluate", "calibrate", "setup"):
        options_allowing_missing_file.add("footage")
    for name in ("site", "footage", "labels", "weights", "shapes", "detector", "store", "out"):
        for location in files.to_location_list(options.get(name)):
            url = files.resolve_url(location)
            if name not in options_allowing_missing_file and not files.stat_file(url):
                raise InputError(f"{location}: no such file or directory")


def _run_flow(command: str, options: CommandOptions, *, quiet: bool) -> Any:
    """Run the flow `command` and return its result, even if the run ends with RunFailedError.

    While the Prefect server starts, this process imports its libraries, and then one worker does.
    """
    if command == "demo":
        print_message("The demo's footage is synthetic: drawn walkers whose true number is known.")
        print_message(
            "It is calibrated from those labels, with --detector none, so nothing is downloaded."
        )
    with start_prefect_server() as wait_for_server, output.show_progress_bar(is_enabled=not quiet):
        if command == "count":
            with freeze_gc():
                from flows.cli.fast_path import try_count_without_workers

                must_record_run = is_api_url_configured()
            if not must_record_run and (result := try_count_without_workers(options)):
                return result
        with freeze_gc():
            flow = getattr(flows, command)
            import_module("tasks.commands.evaluate")  # imports the whole pipeline
            import_module("flows.runtime.orchestration")
        if not options.get("scheduler"):
            local_cluster.prestart_worker()
        wait_for_server()
        try:
            return flow(**options)
        except flows.RunFailedError as error:
            return error.result


def _print_result(command: str, result: Any, options: CommandOptions) -> list[str]:
    """Print the `result` that `command` returned, and return the problems in it, if any."""
    match command:
        case "count" | "recount" | "nightly" | "repair" | "withdraw" | "restore":
            for message in [*result.problems, *result.warnings]:
                print_error(message)
            if any(camera.coverage is not None for camera in result.cameras):
                print_table(result.table)
                print_message(
                    f"These are people in view, not visitors. The tables are in {result.store}"
                )
            print_table(result.restatements)
            if command == "recount" and not result.restatements.rows:
                print_message("No published count has changed.")
            for page_url in result.pages:
                print_message(f"Report: {page_url}")
            print_messages(result.notes)
            return result.problems
        case "status" | "preview" | "prune":
            for message in result.problems:
                print_error(message)
            print_table(result.table)
            print_messages(result.notes, max_message_count=sys.maxsize)
            return result.problems
        case "calibrate":
            from tasks.pipeline.calibration.quality import describe_calibration_quality
            from tasks.reporting.pages.shared_sections import describe_perspective

            print_message(f"Fitted the {result.model.name} model to {result.fit.summary}.")
            print_message(f"A person's height: {describe_perspective(result)}.")
            if quality_message := describe_calibration_quality(result):
                print_message(quality_message[0].upper() + quality_message[1:])
            elif result.fit.held_out_mae is not None:
                print_message(
                    f"Error on held-out stretches of time: {result.fit.held_out_mae:.2f} people."
                )
            for line, factor in result.line_factors.items():
                print_message(
                    f"Crossings of {line} are multiplied by {factor:.2f}, to agree with the sheet."
                )
            print_message(f"Weights: {files.resolve_url(options['out'])}")
        case "evaluate":
            for message in result.problems:
                print_error(message)
            for table_index, table in enumerate(result.tables):
                if table_index:
                    print_message()
                print_table(table)
            print_messages(result.findings, max_message_count=sys.maxsize)
            print_message(f"Report: {result.report}")
            return result.problems
        case "demo":
            _print_result("count", result[0], options)
            print_message()
            _print_result("evaluate", result[1], options)
        case "render":
            print_message(f"Wrote {result}")
        case "export":
            print_message(
                f"Wrote {result[0] if len(result) == 1 else files.get_parent_url(result[0])}"
            )
        case "report":
            print_message(f"Report: {result}")
        case "rename":
            subject = options["old"] if "." in options["old"] else f"Camera {options['old']}"
            print_message(f"{subject} is now {options['new']}. No count has changed.")
    return []


def _run_service(site: str, port: int) -> None:
    """Serve the flows of `site` until interrupted. A local Prefect server listens on `port`."""
    from tasks.config.site import Site

    site_keys = Site(site).keys
    with start_prefect_server(ui_port=port) as wait_for_server:
        ui_url = wait_for_server().rpartition("@")[2].removesuffix("/api")  # without credentials
        print_message(
            f"Counting on the schedule {site_keys.schedule!r} ({site_keys.timezone}). "
            f"Prefect is at {ui_url}"
        )
        flows.serve(site)
