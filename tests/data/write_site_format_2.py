"""Write `site-format-2.zip`: a site file, with the store and weights that commit c7370ba made.

Run it with that commit's checkout as the working directory, and give it an empty output directory:
`python - DIRECTORY < write_site_format_2.py`. It uses that commit's module names. The archive has
no footage. `expected.json` in it holds that commit's answers to some queries, and the weights' ids.
"""

import json
import os
import shutil
import sys
from datetime import date, datetime
from pathlib import Path

from tasks.config.documents import load_weights
from tasks.present.demo import write_scene

import flows
from countcore.vision import scene
from tests.support import inline, videos
from tests.support.detector import stand_in
from tests.support.environment import isolate

SITE_FILE = """store = "store"
timezone = "Europe/Berlin"
min_coverage = 0

[cameras.gate]
footage = "nas"
layout = "frigate"
display_name = "Main gate"
tags = ["station"]
masks = [[[0, 0], [60, 0], [60, 432], [0, 432]]]
zones.west = { polygon = [[0, 0], [384, 0], [384, 432], [0, 432]], limit = 2 }
lines.door = [[500, 0], [500, 432]]

[cameras.yard]
footage = "nas"
layout = "frigate"
records = "motion"
weights = "crowd.json"

[places.shop]
entrances = ["gate.door:forward"]
hours = { mon-sun = "09:00-18:00" }
capacity = 3
"""
# The path below `nas`, the start within the synthetic crowd in seconds, and the length in seconds.
RECORDINGS = [
    ("2026-03-01/11/gate/00.00.mp4", 0, 30),
    ("2026-03-02/11/gate/00.00.mp4", 30, 10),
    ("2026-03-02/11/gate/10.00.mp4", 40, 6),
    ("2026-03-02/12/yard/00.00.mp4", 50, 4),
]
QUERIES = [
    "SELECT camera, weights_id, quality, count(*), sum(people) FROM counts GROUP BY ALL",
    "SELECT camera, sum(person_seconds), sum(observed_seconds) FROM summary GROUP BY ALL",
    "SELECT zone, sum(person_seconds) FROM zone_summary GROUP BY ALL",
    "SELECT zone, sum(entries), sum(exits) FROM zone_passages GROUP BY ALL",
    "SELECT line, sum(forward), sum(backward) FROM crossings GROUP BY ALL",
    "SELECT camera, sum(person_seconds) FROM heat GROUP BY ALL",
    "SELECT camera, source, cause FROM failures",
    "SELECT camera, cause, reason, old_crossings, new_crossings FROM restatements",
    "SELECT camera, date::VARCHAR, person_seconds, coverage FROM daily",
    "SELECT place, date::VARCHAR, visitors_in, visitors_out, coverage FROM place_daily",
    "SELECT camera, source, frames, opening, cadence, loss, is_folder FROM recordings",
    "SELECT count(*), sum(passes)::INT, max(looker) FROM detections",
]
MODELS = ("crowd", "bands", "corners", "clusters", "taught")

output_directory = Path(sys.argv[1]).absolute()
(site_directory := output_directory / "site").mkdir(parents=True)
isolate(output_directory)
os.chdir(site_directory)

with stand_in(), inline.flows_inline():
    for path, start_seconds, length_seconds in RECORDINGS:
        frames = videos.filmed(scene.crowd(6, 60), length_seconds, since=start_seconds)
        videos.write(Path("nas", path), frames)
    Path("nas/2026-03-02/11/gate/30.00.mp4").write_bytes(b"not a video" * 9)
    for path in Path("nas").rglob("*.mp4"):
        os.utime(path, (1_772_500_000,) * 2)

    training_video = output_directory / "train.mp4"
    labels = write_scene(training_video, scene.crowd(1, 30), 30)
    scratch_store = output_directory / "scratch"
    for model in MODELS:
        flows.calibrate(
            training_video, out=f"{model}.json", labels=labels, model=model, store=scratch_store
        )
    flows.calibrate(training_video, out="unlabelled.json", detector="none", store=scratch_store)

    Path("site.toml").write_text(SITE_FILE)
    for day in (1, 2):
        try:
            flows.nightly("site.toml", first=date(2026, 3, day), last=date(2026, 3, day))
        except flows.RunFailedError as error:
            print(error)
    flows.withdraw(
        "site.toml",
        camera="gate",
        first=datetime(2026, 3, 2, 12, 10),
        last=datetime(2026, 3, 2, 12, 11),
        reason="cleaning",
    )

expected = {
    "weights_ids": {path.name: load_weights(path).id for path in sorted(Path().glob("*.json"))},
    "queries": {
        sql: [
            list(row.values())
            for row in flows.query(f"{sql} ORDER BY ALL", store="store").to_pylist()
        ]
        for sql in QUERIES
    },
}
Path("expected.json").write_text(json.dumps(expected, indent=1))
for directory in ("nas", "store/reports"):
    shutil.rmtree(directory)
shutil.make_archive(str(output_directory / "site-format-2"), "zip", site_directory)
