"""The argument parser. A command is its function in `flows`, plus the CLI-only options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import flows
from flows.commands import options
from flows.commands.options import make_flag, make_option

COMMAND_NAMES = (
    "demo", "count", "calibrate", "evaluate", "recount", "nightly", "serve", "status", "withdraw",
    "restore", "rename", "repair", "prune", "setup", "render", "report", "query", "export",
)  # fmt: skip


def setup(
    footage: Annotated[
        options.Location,
        make_option("SITE", "A site file, which is made if it is absent; or one camera's footage."),
    ],
    *,
    out: Annotated[
        str | None,
        make_option(
            "NAME", "For footage: save NAME.shapes.json and NAME.labels.csv (default: its name)."
        ),
    ] = None,
    fps: options.Fps = None,
    port: Annotated[
        int,
        make_option(
            "PORT",
            "The page's port on 127.0.0.1 (default: the last, or a free one).",
            options.parse_integer,
        ),
    ] = 0,
    no_browser: Annotated[bool, make_flag("Only print the page's address.")] = False,
) -> None:
    """Open a page on which to find cameras, draw shapes, name places and try it all out."""
    import webbrowser
    from contextlib import suppress

    from flows.cli.output import print_message
    from flows.web.server import SetupServer
    from tasks.commands.selection import reject_options
    from tasks.config.site import is_site_file
    from tasks.setup.edit_session import FootageEditSession
    from tasks.setup.site_session import SiteEditSession

    if is_site_file(footage):
        reject_options({"out": out, "fps": fps}, "with a site file, which has its own settings")
    session = (
        SiteEditSession(footage) if is_site_file(footage) else FootageEditSession(footage, out, fps)
    )
    server = SetupServer(session, port)
    print_message(f"Set it up at {server.url}")
    print_message("Every change is saved as you make it. Press Ctrl-C here when you are done.")
    if not no_browser:
        webbrowser.open(server.url)
    with suppress(KeyboardInterrupt):
        server.run()
    print_message(f"Next: {session.format_next_command()}")


# Only the signatures of the next four functions are used: they declare the CLI-only options.
def _define_common_options(
    *,
    verbose: Annotated[bool, make_flag("Tell each stage of the work as it goes.")] = False,
    quiet: Annotated[
        bool, make_flag("Print only errors, and what a command is there to print.")
    ] = False,
) -> None: ...


def _define_nightly_options(
    *, dry_run: Annotated[bool, make_flag("Only list what would be done.")] = False
) -> None: ...


def _define_serve_options(
    *,
    port: Annotated[
        int,
        make_option(
            "PORT",
            "The port of the local Prefect server, if none is configured (default: 4200).",
            options.parse_integer,
        ),
    ] = 4200,
) -> None: ...


def _define_query_options(
    *,
    format: Annotated[
        Literal["table", "csv", "json", "parquet", "xlsx"] | None,
        Parameter(
            metavar="FORMAT", help="How to write it (default: by the ending of --out, else table)."
        ),
    ] = None,
    out: Annotated[options.Location | None, make_option("FILE", "Write to a file.")] = None,
) -> None: ...


_OPTION_DECLARATIONS_BY_COMMAND: dict[str, Callable[..., None]] = {
    "nightly": _define_nightly_options,
    "serve": _define_serve_options,
    "query": _define_query_options,
}


def get_command_function(name: str) -> Callable[..., Any]:
    """Return the function that implements the command `name`, without a Prefect wrapper."""
    return setup if name == "setup" else flows.get_undecorated_command(name)


def build_command(name: str) -> Callable[..., tuple[str, dict[str, Any]]]:
    """Return a stub with the help text and full signature of the command `name`, for Cyclopts.

    The stub runs nothing. It returns `name` and its arguments by parameter name, with defaults.
    """
    function = get_command_function(name)
    declarations = [
        function,
        *filter(None, [_OPTION_DECLARATIONS_BY_COMMAND.get(name)]),
        _define_common_options,
    ]
    parameters = [
        parameter.replace(kind=parameter.POSITIONAL_ONLY)
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        else parameter
        for declaration in declarations
        for parameter in inspect.signature(declaration).parameters.values()
    ]
    signature = inspect.Signature(parameters)

    def bind_arguments(*args: Any, **kwargs: Any) -> tuple[str, dict[str, Any]]:
        bound_arguments = signature.bind(*args, **kwargs)
        bound_arguments.apply_defaults()
        return name, dict(bound_arguments.arguments)

    bind_arguments.__name__, bind_arguments.__doc__ = name, function.__doc__
    bind_arguments.__signature__ = signature  # type: ignore[attr-defined]
    bind_arguments.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return bind_arguments


def build_cli_app() -> App:
    """Return the Cyclopts app with a stub for every command, in the order of COMMAND_NAMES."""
    app = App(
        name="peoplecount",
        help="Count people in stored footage from fixed cameras.",
        help_format="plaintext",
        version_flags=[],
        default_parameter=Parameter(negative=False, show_default=False),
        result_action="return_value",
    )
    for index, name in enumerate(COMMAND_NAMES):
        app.command(build_command(name), sort_key=index)
    return app


def parse_arguments(argv: list[str]) -> tuple[str, dict[str, Any]] | None:
    """Return the name and arguments of the command in `argv`, or None after printing help.

    `argv` excludes the program's name. Raise CycloptsError if it is invalid.
    """
    return build_cli_app()(argv, exit_on_error=False, print_error=False)
