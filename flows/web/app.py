"""The HTTP API of the set-up page. Every route is under a token that other sites cannot guess."""

import json
import threading
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from countcore.errors import InputError, PeoplecountError
from flows.web.job_routes import build_job_router
from tasks.setup import annotations
from tasks.setup.drawing_records import find_anchor_size
from tasks.setup.edit_session import DrawnOn, EditSession
from tasks.setup.frames import COVER_SIDE_PIXELS, render_frame_jpeg
from tasks.setup.improve import MIN_LABELLED_FRAMES
from tasks.setup.merge import EditorState
from tasks.setup.site_session import SiteEditSession
from tasks.storage_errors import format_user_error
from tasks.store.store import Store

_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_HTTP_FORBIDDEN = 403
_HTTP_UNPROCESSABLE_CONTENT = 422  # the page discards the edit
_HTTP_SERVICE_UNAVAILABLE = 503  # the page retries the edit


def build_web_app(session: EditSession, token: str, temporary_directory: str) -> FastAPI:
    """Return an app that serves the set-up page for `session`, and its API, under `/{token}`.

    Only a site's session has the job routes, which write to a store in `temporary_directory`.
    """
    app = FastAPI(openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.include_router(_build_editor_router(session), prefix=f"/{token}/api")
    if isinstance(session, SiteEditSession):
        app.include_router(
            build_job_router(session, Store(temporary_directory)), prefix=f"/{token}/api"
        )
    app.mount(f"/{token}", StaticFiles(packages=[("flows.web", "static")], html=True))

    @app.middleware("http")
    async def check_origin_and_add_headers(
        request: Request, call_next: Callable[[Request], Any]
    ) -> Response:
        own_origin = f"http://{request.headers.get('host')}"
        if (origin := request.headers.get("origin", own_origin)) != own_origin:
            detail = f"requests must come from the page at {own_origin}, not from {origin}"
            return JSONResponse({"detail": detail}, _HTTP_FORBIDDEN)
        response: Response = await call_next(request)
        response.headers.update(_RESPONSE_HEADERS)
        return response

    def build_error_response(_: Request, error: Exception) -> Response:
        status_code = (
            _HTTP_UNPROCESSABLE_CONTENT
            if isinstance(error, InputError)
            else _HTTP_SERVICE_UNAVAILABLE
        )
        # Unlike JSONResponse, this escapes a lone surrogate that the message may quote.
        content = json.dumps({"detail": format_user_error(error)})
        return Response(content, status_code, media_type="application/json")

    @app.exception_handler(RequestValidationError)
    def build_validation_response(request: Request, error: RequestValidationError) -> Response:
        details = error.errors()[0]
        message = f"malformed request: {'.'.join(map(str, details['loc']))!a}: {details['msg']}"
        return build_error_response(request, InputError(message))

    for error_type in (PeoplecountError, OSError):
        app.add_exception_handler(error_type, build_error_response)
    return app


def _build_editor_router(session: EditSession) -> APIRouter:
    """Return the routes that read and edit the state of `session`, and serve its frames."""
    router = APIRouter()
    edit_lock = threading.Lock()

    def load_current_state() -> EditorState:
        try:
            return session.load_state()
        except InputError as error:
            # A file is invalid while someone edits it by hand. The request is valid, so retry it.
            raise PeoplecountError(str(error)) from None

    @router.get("/state")
    def get_state() -> EditorState:
        """Return the state as the files now have it, with the session's metadata."""
        metadata = {
            "file": session.url,
            "is_site": session.is_site,
            "command": session.format_next_command(),
        }
        return metadata | {"state": load_current_state()}

    @router.post("/edit")
    def apply_edit(
        before: Annotated[EditorState, Body()],
        after: Annotated[EditorState, Body()],
        drawn_on: Annotated[DrawnOn | None, Body()] = None,
    ) -> EditorState:
        """Merge the change from `before` to `after` into the files, and return the new state."""
        with edit_lock:
            current = load_current_state()
            try:
                session.apply_edit(before, after, current, drawn_on)
            except InputError:
                raise
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                # The page would retry any other status forever, and hold back its later edits.
                raise InputError(f"the edit is malformed ({error!r})") from None
            return get_state()

    @router.get("/summary")
    def get_recordings_summary(camera: str) -> EditorState:
        """Return a summary of the recordings of `camera`."""
        (recording_cache := session.get_recording_cache(camera)).expire_listing()
        return recording_cache.summarise_recordings()

    @router.get("/cover")
    def get_cover_image(camera: str) -> Response:
        """Return a small JPEG of the latest frame of `camera`."""
        latest_frame = session.get_recording_cache(camera).get_latest_frame()
        return Response(render_frame_jpeg(latest_frame, COVER_SIDE_PIXELS), media_type="image/jpeg")

    @router.get("/frames")
    def list_frames(camera: str, view: str = "") -> EditorState:
        """Return the sampled, labelled and newest frames of `view`, as the footage now has them."""
        (recording_cache := session.get_recording_cache(camera)).expire_listing()
        sampled_frames, labelled_frames = session.list_view_frames(camera, view)
        tzinfo = session.get_tzinfo()
        labels = annotations.read_head_labels(session.get_labels_url(camera))
        newest_frame = anchor_size = None
        if isinstance(session, SiteEditSession):
            start_us, end_us = session.get_view_bounds(camera, view)
            newest_frame = recording_cache.find_newest_usable_frame(start_us, end_us)
            site = session.load_site()
            anchor_size = find_anchor_size(site, site.get_cameras(camera)[0], start_us)
        return {
            "newest": newest_frame and newest_frame.to_json_dict(tzinfo),
            "anchor_size": anchor_size,
            "min_labelled_count": MIN_LABELLED_FRAMES,
            "spread": [frame.to_json_dict(tzinfo) for frame in sampled_frames],
            "labelled": [frame.to_json_dict(tzinfo) for frame in labelled_frames],
            "gone": len(labels) - len(recording_cache.find_frames(labels)),
        }

    @router.get("/picture")
    def get_frame_image(camera: str, frame: str) -> Response:
        """Return a JPEG of the frame of `camera` whose name is `frame`."""
        return Response(
            render_frame_jpeg(session.get_recording_cache(camera).get_frame(frame)),
            media_type="image/jpeg",
        )

    return router
