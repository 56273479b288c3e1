"""The check that an output file's extension does not belong to another format."""

from pathlib import PurePosixPath

from countcore.errors import InputError
from tasks.files import Location

_KNOWN_EXTENSIONS = """
    7z arrow avi avro bz2 csv db doc docx duckdb feather gif gz h5 htm html jpeg jpg json jsonl mkv
    mov mp4 ndjson numbers ods odt orc parquet pdf pickle pkl png pptx pq rtf sqlite svg tar toml
    tsv webp xls xlsb xlsm xlsx xml xz yaml yml zip zst""".split()  # noqa: SIM905


def get_file_extension(location: Location) -> str:
    """Return the extension of `location` in lower case without the dot, or "" if it has none."""
    return PurePosixPath(location).suffix.lower().removeprefix(".")


def check_file_extension(location: Location, file_format: str, advice: str = "") -> None:
    """Raise InputError if `location` has the extension of a known format other than `file_format`.

    `advice` replaces the message's default remedy, which is to use `file_format` as the extension.
    """
    extension = get_file_extension(location)
    if (
        extension in _KNOWN_EXTENSIONS
        and extension != file_format
        and (extension, file_format) != ("htm", "html")
    ):
        format_name = "plain text" if file_format == "table" else file_format.upper()
        raise InputError(
            f"{location}: this would be {format_name} under the extension .{extension}; "
            f"{advice or f'name it .{file_format}'}"
        )
