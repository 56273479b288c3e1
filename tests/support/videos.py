"""Writing and reading small videos. A frame is a (seconds, BGR image) pair."""

from fractions import Fraction

import av

from countcore.datasets import synthetic_scene

DEFAULT_TIME_BASE = Fraction(1, 90_000)


def write_video(
    path,
    frames,
    *,
    rate=7,
    codec="libx264",
    options=None,
    pixel_format="yuv420p",
    container_format=None,
    muxer_options=None,
    time_base=DEFAULT_TIME_BASE,
    prepare=None,
):
    """Encode `frames` and return `path`.

    `options` are the encoder's. libx264 defaults to a fast preset, with B-frames and GOPs of 2 s.
    `prepare(container, stream)` is called before the first frame is encoded.
    """
    default_options = {}
    if codec == "libx264":
        default_options = {"preset": "superfast", "crf": "21", "g": str(round(2 * rate))}
        options = options or {"coder": "cavlc"}  # the same images, at half the decoding time
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format=container_format, options=muxer_options or {}) as container:
        stream = container.add_stream(
            codec, Fraction(rate).limit_denominator(1001), default_options | (options or {})
        )
        encoder = stream.codec_context
        encoder.pix_fmt = pixel_format
        encoder.time_base = time_base
        encoder.thread_count = 1
        if prepare:
            prepare(container, stream)
        for seconds, image in frames:
            if not encoder.is_open:
                encoder.width, encoder.height = image.shape[1::-1]
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = round(seconds / time_base)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_video_frames(path):
    """Yield every frame, decoded sequentially by PyAV without the project's own reader."""
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.time, frame.to_ndarray(format="bgr24")


def render_scene_frames(
    pedestrians, duration_seconds, *, rate=7, start_seconds=0.0, background_seed=0
):
    """Yield frames of the synthetic scene from `start_seconds` on, with times that begin at 0."""
    for frame_index in range(round(duration_seconds * rate)):
        seconds = frame_index / rate
        image = synthetic_scene.render_scene(
            pedestrians, start_seconds + seconds, background_seed=background_seed
        )
        yield seconds, image
