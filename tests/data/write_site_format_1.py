"""Writes `site-format-1.zip`: synthetic footage, and the store that commit 503a54d made of it.

Run it with that commit's checkout as the working folder, and give it an empty folder to work in:
`python - FOLDER < write_site_format_1.py`.
"""

import os
import shutil
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

from tasks.demo import write_scene

import flows
from countcore import scene
from flows.runtime.cluster import cluster
from flows.runtime.server import prefect_api
from tests.support import videos
from tests.support.environment import isolate

SITE = """store = "store"
timezone = "Europe/Berlin"
min_coverage = 0

[cameras.gate]
footage = "nas"
layout = "frigate"
weights = "{}"
tags = ["station"]
masks = [[[0, 0], [60, 0], [60, 432], [0, 432]]]
zones.west = [[0, 0], [384, 0], [384, 432], [0, 432]]
lines.door = [[500, 0], [500, 432]]
"""
PIECES = ["11/gate/00.00", "11/gate/00.04", "22/gate/59.58", "23/gate/00.02"]
DAYS = {"first": date(2026, 3, 1), "last": date(2026, 3, 2)}

home = Path(sys.argv[1]).absolute()
(site := home / "site").mkdir(parents=True)
isolate(home)
os.chdir(site)
names = [*(f"nas/2026-03-01/{each}.mp4" for each in PIECES), "clip.mp4"]
for number, name in enumerate(names):
    frames = videos.filmed(scene.crowd(6, 60), 4, since=4 * number)
    videos.write(Path(name), frames, options={"crf": "32", "preset": "medium"})
Path("nas/2026-03-01/11/gate/30.00.mp4").write_bytes(b"not a video" * 9)
for path in site.rglob("*.mp4"):
    os.utime(path, (1_772_500_000,) * 2)
labels = write_scene(home / "train.mp4", scene.crowd(1, 30), 30)

with prefect_api() as ready, cluster(1):
    ready()
    for model in ("crowd", "bands", "corners", "clusters"):
        fitted = {"labels": labels, "model": model, "store": home / "scratch"}
        flows.calibrate(home / "train.mp4", out=f"{model}.json", **fitted)
    Path("site.toml").write_text(SITE.format("bands.json"))
    with suppress(flows.RunFailedError):
        flows.nightly("site.toml", **DAYS)
    Path("site.toml").write_text(SITE.format("crowd.json"))
    flows.recount("site.toml")
    flows.count("clip.mp4", weights="crowd.json", store="store")
    flows.evaluate("clip.mp4", weights=["crowd.json", "corners.json"], store="store")
for pages in ("reports", "evaluations"):
    shutil.rmtree(site / "store" / pages)
shutil.make_archive(str(home / "site-format-1"), "zip", site)
