"""Reading of the label files in a zip or a directory, as labelling tools export them."""

import re
import zipfile
import zlib
from collections.abc import Iterable

from tasks import files
from tasks.labels.label import MAX_LABEL_BYTES, LabelError

ZIP_SIGNATURE = b"PK\3\4"

_LABEL_FILE_PATTERN = re.compile(
    r"[^.].*\.(xml|json|txt|csv|tsv|names|labels|ya?ml)", re.IGNORECASE
)
_MAX_FILE_COUNT = 200_000


def is_workbook(url: str) -> bool:
    """Return whether the zip at `url` is an Excel workbook.

    Raise LabelError if it is a workbook that exceeds the limits on unpacked labels.
    """
    with files.get_filesystem(url).open(url) as file, _open_zip(file) as archive:
        has_workbook_part = "xl/workbook.xml" in archive.namelist()
        _check_size_limits(member.file_size for member in archive.infolist() if has_workbook_part)
        return has_workbook_part


def read_zip_label_files(url: str) -> dict[str, bytes]:
    """Return the contents of the label files in the zip at `url`, by their paths in it.

    Images are not read, so the zip itself may be of any size.
    """
    with files.get_filesystem(url).open(url) as file, _open_zip(file) as archive:
        members = [member for member in archive.infolist() if _is_label_file(member.filename)]
        _check_size_limits(member.file_size for member in members)
        try:
            return {member.filename.replace("\\", "/"): archive.read(member) for member in members}
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise LabelError(0, "the zip is damaged or has a password: unpack it") from error


def read_directory_label_files(url: str) -> dict[str, bytes]:
    """Return the contents of the label files at any depth below `url`, by relative path."""
    entries = {
        entry.url.removeprefix(f"{url}/"): entry for entry in files.list_files_recursively(url)
    }
    label_entries = {path: entry for path, entry in entries.items() if _is_label_file(path)}
    _check_size_limits(entry.size_bytes for entry in label_entries.values())
    return {path: files.read_file(entry.url) for path, entry in label_entries.items()}


def read_sibling_files(url: str, name_pattern: re.Pattern[str]) -> dict[str, bytes]:
    """Return, by name, the contents of the files in `url`'s parent that match `name_pattern`."""
    entries = [
        entry
        for entry in files.list_directory(files.get_parent_url(url))
        if name_pattern.fullmatch(entry.name)
    ]
    _check_size_limits(entry.size_bytes for entry in entries)
    return {entry.name: files.read_file(entry.url) for entry in entries if not entry.is_directory}


def _open_zip(file: object) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)  # type: ignore[call-overload]
    except zipfile.BadZipFile:
        raise LabelError(0, "the zip or workbook is damaged or truncated") from None


def _is_label_file(path: str) -> bool:
    """Return whether `path` has a label file's extension and is not hidden or macOS metadata."""
    return bool(_LABEL_FILE_PATTERN.fullmatch(path.rpartition("/")[2])) and "__MACOSX" not in path


def _check_size_limits(sizes_bytes: Iterable[int]) -> None:
    """Raise LabelError if files of `sizes_bytes` are too many, or too large in total."""
    sizes_bytes = list(sizes_bytes)
    if sum(sizes_bytes) > MAX_LABEL_BYTES or len(sizes_bytes) > _MAX_FILE_COUNT:
        raise LabelError(
            0,
            f"labels may be {MAX_LABEL_BYTES // 2**20} MB unpacked, "
            f"in {_MAX_FILE_COUNT:,} files, at most",
        )
