"""The routes of the set-up page's background jobs: discovery, trials, suggestions and refits."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Body, Response
from fastapi.responses import FileResponse

from countcore.errors import InputError
from countcore.frozen_model import compute_digest
from countcore.models.weights import Weights
from flows.web.jobs import Job, JobRunner
from tasks import files
from tasks.config import user_files
from tasks.setup import annotations, improve
from tasks.setup.camera_discovery import DiscoveryResult, discover_cameras
from tasks.setup.drawing_records import load_anchored_view
from tasks.setup.frames import COVER_SIDE_PIXELS, render_frame_jpeg
from tasks.setup.merge import EditorState
from tasks.setup.site_session import SiteEditSession
from tasks.setup.trial import PreviewContext, run_trial
from tasks.store.store import Store


def build_job_router(session: SiteEditSession, temporary_store: Store) -> APIRouter:
    """Return the routes that start and poll background jobs, and serve or save their output."""
    router = APIRouter()
    job_runner = JobRunner()
    latest_discovery: list[DiscoveryResult] = []  # at most one item
    refitted_weights_by_filename: dict[str, Weights] = {}

    def build_preview_context(camera_name: str, view: str) -> PreviewContext:
        site = session.load_site()
        camera = site.get_cameras(camera_name)[0]
        start_us = session.get_view_bounds(camera_name, view)[0]
        return PreviewContext(
            site,
            camera,
            load_anchored_view(site, camera, start_us),
            session.get_recording_cache(camera_name),
            temporary_store,
            session.load_inward_directions(site, camera_name),
        )

    def build_trial_video_url(camera_name: str, view: str) -> str:
        directory_url = temporary_store.get_directory_url("trials", camera_name)
        return f"{directory_url}/{compute_digest(view)}.mp4"

    def compute_input_digests(kind: str, context: PreviewContext) -> dict[str, str]:
        """Return a digest of each input of a job of `kind`, which is "trial" or "refit"."""
        digests = context.compute_input_digests()
        if kind == "trial":
            return digests
        del digests["shapes"]  # Of those, only masks affect a refit.
        labels = annotations.read_head_labels(session.get_labels_url(context.camera.name))
        masks = context.view.shapes.masks if context.view.shapes else []
        return digests | {"masks": compute_digest(masks), "marks": compute_digest(labels)}

    @router.get("/jobs/{kind}")
    def get_job(kind: str, camera: str = "", view: str = "") -> Job | None:
        """Return the latest job of `kind` for `camera` and `view`, or None if there is none."""
        job = job_runner.get_job(f"{kind} {camera} {view}")
        if not job or not (job := replace(job)).is_finished or not job.input_digests:
            return job
        digests = compute_input_digests(kind, build_preview_context(camera, view))
        job.changed_inputs = [name for name in digests if digests[name] != job.input_digests[name]]
        return job

    @router.post("/jobs/discover")
    def start_discovery(folder: Annotated[str, Body(embed=True)]) -> Job:
        """Start a job that discovers the cameras whose footage is under `folder`."""

        def run_job(job: Job) -> EditorState:
            job.description = "Listing the folder"
            directory_url = files.resolve_url(folder.strip().strip('"'))
            latest_discovery[:] = [discover_cameras(directory_url, session.get_tzinfo())]
            return latest_discovery[0].to_json_dict()

        return job_runner.start_job("discover  ", run_job)  # its camera and view are empty

    @router.get("/found-cover")
    def get_discovered_cover_image(number: int) -> Response:
        """Return a small JPEG of the latest frame of the discovered camera at index `number`."""
        cameras = [camera for discovery in latest_discovery for camera in discovery.cameras]
        if not 0 <= number < len(cameras):
            raise InputError(f"there is no discovered camera number {number}: find cameras again")
        latest_frame = cameras[number].recording_cache.get_latest_frame()
        return Response(render_frame_jpeg(latest_frame, COVER_SIDE_PIXELS), media_type="image/jpeg")

    @router.post("/jobs/trial")
    def start_trial(camera: str, view: str, frame: Annotated[str, Body(embed=True)]) -> Job:
        """Start a job that counts the minutes around `frame` and renders them as a video."""

        def run_job(job: Job) -> EditorState:
            context = build_preview_context(camera, view)
            job.input_digests = compute_input_digests("trial", context)
            frame_ref = context.recording_cache.get_frame(frame)
            return run_trial(context, job, frame_ref, build_trial_video_url(camera, view))

        return job_runner.start_job(f"trial {camera} {view}", run_job)

    @router.get("/video")
    def get_trial_video(camera: str, view: str = "") -> Response:
        """Return the MP4 of the latest trial of `view`."""
        if not files.stat_file(url := build_trial_video_url(camera, view)):
            raise InputError(f"camera {camera} has had no trial of that view")
        return FileResponse(url)

    @router.post("/jobs/suggest")
    def start_frame_suggestion(camera: str, view: str) -> Job:
        """Start a job that suggests frames of `view` to label."""

        def run_job(job: Job) -> list[EditorState]:
            return improve.suggest_frames_to_label(
                build_preview_context(camera, view), job, session.list_view_frames(camera, view)[0]
            )

        return job_runner.start_job(f"suggest {camera} {view}", run_job)

    @router.post("/jobs/refit")
    def start_refit(camera: str, view: str) -> Job:
        """Start a job that refits the weights of `view` to its labels, and holds them in memory."""

        def run_job(job: Job) -> EditorState:
            context = build_preview_context(camera, view)
            job.input_digests = compute_input_digests("refit", context)
            sampled_frames, labelled_frames = session.list_view_frames(camera, view)
            labels_url = session.get_labels_url(camera)
            weights, scores = improve.refit_weights(
                context, job, sampled_frames, labelled_frames, labels_url
            )
            filename = f"{camera}.{weights.id[:8]}.json"
            refitted_weights_by_filename[filename] = weights
            return scores | {"file": filename}

        return job_runner.start_job(f"refit {camera} {view}", run_job)

    @router.post("/keep-weights")
    def save_weights(file: Annotated[str, Body(embed=True)]) -> None:
        """Save the weights that a refit job named `file` beside the site file."""
        if file not in refitted_weights_by_filename:
            raise InputError(f"the weights {file!r} were fitted before a restart: refit them")
        user_files.save_json(session.resolve_path(file), refitted_weights_by_filename[file])

    return router
