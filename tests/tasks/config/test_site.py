import json
import shutil
from pathlib import Path

import pytest

from countcore.errors import InputError
from tasks.config.site import Site
from tasks.config.user_files import MAX_USER_FILE_BYTES

ROOT_TOML = 'store = "counts"\ntimezone = "Europe/London"\n'
GATE_TOML = '[cameras.gate]\nfootage = "nas/gate"\nweights = "w.json"\n'


@pytest.fixture
def site_loader(tmp_path, weights_file):
    """Return a function that writes a site file next to the weights file w.json and loads it."""
    shutil.copy(weights_file, tmp_path / "w.json")

    def load_site(site_toml, encoding="utf-8"):
        (tmp_path / "site.toml").write_bytes(site_toml.encode(encoding))
        return Site(tmp_path / "site.toml")

    return load_site


def test_paths_resolve_against_the_site_file_with_bom_crlf_and_backslashes(
    site_loader, tmp_path, weights
):
    weights_json = (tmp_path / "w.json").read_text().replace("\n", "\r\n")
    (tmp_path / "w.json").write_bytes(weights_json.encode("utf-8-sig"))
    site_toml = (ROOT_TOML + GATE_TOML).replace('"nas/gate"', r"'nas\gate'").replace("\n", "\r\n")
    site = site_loader(site_toml, "utf-8-sig")
    camera = site.get_cameras()[0]
    assert site.store_url == str(tmp_path / "counts")
    assert camera.footage_locations[0].url == str(tmp_path / "nas/gate")
    assert camera.views[0].weights.id == weights.id


@pytest.mark.parametrize(
    ("site_toml", "message"),
    [
        (
            ROOT_TOML + GATE_TOML + 'layuot = "frigate"',
            "cameras.gate.layuot: unknown key; did you mean 'layout'",
        ),
        (
            ROOT_TOML + GATE_TOML + 'layout = "frigat"',
            "cameras.gate.layout: unknown layout 'frigat'",
        ),
        (
            ROOT_TOML.replace("London", "Londen") + GATE_TOML,
            "timezone: .*did you mean 'Europe/London'",
        ),
        (ROOT_TOML + 'schedule = "daily at 2"\n' + GATE_TOML, "schedule: .*not a cron"),
        (GATE_TOML, "store: is missing"),
        (
            ROOT_TOML + GATE_TOML + 'detector = "yolo.onnx"',
            "cameras.gate.detector: yolo.onnx: no such",
        ),
        (ROOT_TOML + "look_every = 0\n" + GATE_TOML, "look_every: .*greater than or equal to 1"),
        (
            ROOT_TOML + GATE_TOML.replace("w.json", "x.json"),
            "cameras.gate: .*x.json: no such weights file",
        ),
        (ROOT_TOML + GATE_TOML.replace(".gate", '."../x"'), "a name is a letter"),
        (ROOT_TOML + GATE_TOML + "zones.a = [[0, 0], [1, 1]]", "cameras.gate.zones.a.polygon"),
        (
            ROOT_TOML + GATE_TOML + 'views = [{from = "01/02/2026", weights = "w.json"}]',
            "YYYY-MM-DD",
        ),
        (
            ROOT_TOML + GATE_TOML + GATE_TOML.replace(".gate", ".all").replace("nas/gate", "nas"),
            "both claim",
        ),
        (
            ROOT_TOML.replace("counts", "s3://key:hunter2@bucket") + GATE_TOML,
            "may not hold credentials",
        ),
        (ROOT_TOML + GATE_TOML.replace("nas/gate", r"D:\video"), "single quotes"),
        (ROOT_TOML + GATE_TOML + " " * MAX_USER_FILE_BYTES, "8 MB at most"),
    ],
    ids=lambda value: value[-24:].strip(),
)
def test_site_error_names_the_key_and_reason_without_credentials(site_loader, site_toml, message):
    with pytest.raises(InputError, match=message) as exc_info:
        site_loader(site_toml)
    assert "hunter2" not in str(exc_info.value)


def test_cameras_may_share_a_directory_if_the_layout_distinguishes_them(site_loader):
    gate_toml = GATE_TOML + 'layout = "frigate"\n'
    yard_toml = gate_toml.replace(".gate", ".yard")
    cameras = site_loader(ROOT_TOML + gate_toml + yard_toml).get_cameras()
    assert [camera.name for camera in cameras] == ["gate", "yard"]


def test_example_site_file_is_valid():
    site = Site(Path(__file__).parents[3] / "infra/site.toml", needs_weights=False)
    assert len(site.get_cameras()) > 1


def test_more_than_500_shapes_are_rejected(site_loader, tmp_path):
    triangle = [[0, 0], [9, 0], [9, 9]]
    (tmp_path / "s.json").write_text(json.dumps({"zones": dict.fromkeys(range(501), triangle)}))
    for shapes_toml in ('shapes = "s.json"', f"masks = {[triangle] * 501}"):
        with pytest.raises(InputError, match="500 masks, zones and lines at most, not 501"):
            site_loader(ROOT_TOML + GATE_TOML + shapes_toml)


@pytest.mark.parametrize(
    ("place_toml", "message"),
    [
        ("hours = '9-5'", "can be read in two ways"),
        ("hours = '1-5pm'", "can be read in two ways"),
        ("hours = '09:00-25:00'", "not a time of day"),
        ("hours = '09:00'", "write '09:00' as"),
        ("hours = {mom = '09:00-17:00'}", "not a day of the week"),
        ("hours = {mon-fri = '09:00-17:00', fri = '09:00-12:00'}", "Friday is given twice"),
        ("hours = {sun = '20:00-10:00', mon = '09:00-17:00'}", "opens again before it has closed"),
        ("closed = ['25/12/2026']", "as YYYY-MM-DD"),
        ("capacity = 0", "capacity"),
        ("cameras = ['gaet']", "did you mean 'gate'"),
        ("entrances = ['gate.dor:forward']", "no line 'dor'; did you mean 'door'"),
        ("entrances = ['front.door:forward']", "no camera 'front'"),
        ("entrances = ['gate.door']", "as CAMERA.LINE:forward"),
        ("entrances = ['gate.door:forward', 'gate.door:backward']", "listed twice"),
    ],
)
def test_invalid_place_is_rejected_with_the_reason(site_fixture, place_toml, message):
    entrances_toml = "" if "entrances" in place_toml else "entrances = ['gate.door:Forward']"
    site_fixture.write_site_file(
        camera_toml=f"lines.door = [[0, 0], [0, 9]]\n[places.shop]\n{entrances_toml}\n{place_toml}"
    )
    with pytest.raises(InputError, match=rf"places\.shop.*{message}"):
        Site(site_fixture.site_file)
