"""The report page that `count` and `recount` write."""

import base64
import json
import re
from pathlib import Path

import cv2
import numpy as np

import flows
from countcore.datasets import synthetic_scene
from tests.support import videos
from tests.support.site_fixture import encode_video_segment, write_recording


def test_count_writes_a_page_and_recount_rewrites_it_without_footage(site_fixture, page):
    shapes = {
        "zones": {"west": [[0, 0], [384, 0], [384, 432]]},
        "lines": {"gate": [[384, 0], [384, 432]]},
    }
    Path("shapes.json").write_text(json.dumps(shapes))
    scene_frames = videos.render_scene_frames(synthetic_scene.generate_crowd(6, 60), 9)
    # The last 2 s are black, so that the page has a warning.
    frames = ((seconds, image * (seconds < 7)) for seconds, image in scene_frames)
    video_path = videos.write_video(site_fixture.directory / "clip.mp4", frames)

    def assert_page_matches(result):
        page.goto(f"file://{result.pages[0]}")
        assert page.locator("dd").first.inner_text() == f"{result.cameras[0].mean:.1f}"
        assert page.locator("h3").all_inner_texts() == [
            "How far to trust it", "Warnings", "The count", "Zones", "Lines",
            "What was counted", "Calibration",
        ]  # fmt: skip
        assert "That was on other footage" in page.inner_text("section")
        assert "are not counted: blank" in page.inner_text(".warning")

    count_result = flows.count(video_path, weights="a.json", shapes="shapes.json")
    video_path.unlink()
    assert_page_matches(count_result)
    recount_result = flows.recount(camera="clip", weights="b.json")
    assert_page_matches(recount_result)
    assert recount_result.pages == count_result.pages


def test_page_image_shows_the_background_without_people(site_fixture):
    video_path = write_recording(site_fixture.directory / "a.mp4", encode_video_segment(3))
    (page_path,) = flows.count(video_path, weights="a.json").pages
    (image_base64,) = re.findall(r"base64,([^\"]+)", Path(page_path).read_text())
    encoded_image = np.frombuffer(base64.b64decode(image_base64), np.uint8)
    page_image = cv2.imdecode(encoded_image, cv2.IMREAD_GRAYSCALE)
    video_image = next(videos.read_video_frames("a.mp4"))[1]
    # Below row 200, only people's clothes are this dark.
    assert (video_image[200:].max(2) < 70).sum() > 300
    assert (page_image[200:] < 70).sum() == 0
