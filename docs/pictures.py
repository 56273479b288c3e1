"""Render the README's images from the synthetic demo."""

import shutil
import tempfile
from pathlib import Path

import cv2
from playwright.sync_api import sync_playwright

from tests.support import command
from tests.support.environment import isolate_environment

IMAGES_DIRECTORY = Path(__file__).with_name("images")
RENDER_COMMAND = (
    "render synthetic-test.mp4 --weights crowd.json --shapes shapes.json --out frame.png"
)

with tempfile.TemporaryDirectory() as demo_directory, sync_playwright() as playwright:
    isolate_environment(Path(demo_directory))
    _, demo_output, _ = command.run_cli("demo", demo_directory)
    report_path = demo_output.splitlines()[-1].removeprefix("Report: ")
    command.run_cli(*RENDER_COMMAND.split(), cwd=demo_directory)
    IMAGES_DIRECTORY.mkdir(exist_ok=True)
    cv2.imwrite(
        str(IMAGES_DIRECTORY / "frame.jpg"),
        cv2.imread(f"{demo_directory}/frame.png"),
        [cv2.IMWRITE_JPEG_QUALITY, 82],
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1180, "height": 740}, offline=True)
    page.goto(f"file://{report_path}")
    page.screenshot(path=IMAGES_DIRECTORY / "evaluation.png")
