"""The `rename` command, which gives a camera, a line or a zone another name in a store."""

from countcore.errors import InputError
from countcore.geometry.shape_renames import ShapeRenames
from tasks import files
from tasks.commands.rollup_refresh import refresh_rollups
from tasks.config.site import Site
from tasks.config.user_files import format_suggestion
from tasks.execution.executor import Executor
from tasks.pipeline.publishing.shape_renames import publish_renames
from tasks.pipeline.recovery.repair import repair_changed_days
from tasks.store.cameras import lease_camera, load_camera_record
from tasks.store.renaming import rename_camera_files
from tasks.store.sites.records import check_rename_owner
from tasks.store.store import CameraStore, Store, read_table_or_none


def run_rename(root: Store, old_name: str, new_name: str, site: Site | None = None) -> None:
    """Rename `old_name` to `new_name` in the store's files, site records and rollups.

    A name is that of a camera, or is `CAMERA.NAME` for a line or a zone. Raise InputError if the
    camera belongs to another site than `site`.
    """
    camera_name, separator, old_shape = old_name.partition(".")
    if site:
        check_rename_owner(root, site, camera_name, camera_name if separator else new_name)
    if separator:
        _rename_shape(root, camera_name, old_shape, new_name.removeprefix(f"{camera_name}."))
        return
    rename_camera_files(root, old_name, new_name)
    if site:
        _rename_setup_files(site, old_name, new_name)
    refresh_rollups(
        root,
        None,
        [new_name],
        edit_record=lambda record: record.with_renamed_camera(old_name, new_name),
    )


def _rename_setup_files(site: Site, old_name: str, new_name: str) -> None:
    """Rename the files that the set-up page keeps for the camera beside the site file."""
    for suffix in ("anchors.json", "heads.csv"):
        old_url, new_url = (
            files.resolve_url(f"{name}.{suffix}", files.get_parent_url(site.url))
            for name in (old_name, new_name)
        )
        if files.stat_file(old_url) and not files.stat_file(new_url):
            files.move_file(old_url, new_url)


def _rename_shape(root: Store, camera_name: str, old_name: str, new_name: str) -> None:
    """Rename the line, or the zone, or both, that the camera has counted as `old_name`."""
    counted_cameras = root.list_cameras("summary")
    if camera_name not in counted_cameras:
        hint = format_suggestion(camera_name, counted_cameras)
        raise InputError(f"{root.url} has no counts of a camera {camera_name!r}{hint}")
    if "." in new_name and new_name.partition(".")[0] in counted_cameras:
        raise InputError(f"{new_name!r} names another camera: a shape stays with {camera_name}")
    if new_name.strip() in ("", old_name):
        raise InputError(f"give {camera_name}.{old_name} another name, not {new_name!r}")
    executor = Executor()
    with lease_camera(root, camera_name) as store:
        repair_changed_days(store, executor, can_decode=False)
        former_names = load_camera_record(store).former_names
        line_names = _list_counted_names(store, "crossings", "line")
        zone_names = _list_counted_names(store, "zone_summary", "zone")
        # A rename that was interrupted after its commit is found among the former names.
        renames = ShapeRenames(
            lines={old_name: new_name}
            if old_name in line_names or former_names.lines.get(old_name) == new_name
            else {},
            zones={old_name: new_name}
            if old_name in zone_names or former_names.zones.get(old_name) == new_name
            else {},
        )
        if not renames:
            hint = format_suggestion(old_name, line_names | zone_names)
            raise InputError(
                f"camera {camera_name} has no counts of a line or zone {old_name!r}{hint}"
            )
        publish_renames(store, executor, renames)
    refresh_rollups(
        root,
        None,
        [camera_name],
        edit_record=lambda record: record.with_renamed_shapes(camera_name, renames),
    )


def _list_counted_names(store: CameraStore, table_name: str, column: str) -> set[str]:
    """Return the distinct values of `column` in the camera's published table `table_name`."""
    tables = (
        read_table_or_none(store.get_file_url(table_name, day), [column])
        for day in store.list_days(table_name)
    )
    return {name for table in tables if table for name in table[column].unique().to_pylist()}
