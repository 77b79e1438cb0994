"""Encoding of a replay as an animated GIF or an MP4. No display is needed."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import pygame
from av.video.reformatter import VideoReformatter
from PIL import Image

from arena.matches import Replay
from arena.rendering.renderer import RenderOptions, draw_frame, get_frame_size
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit import PixelArray

VIDEO_FPS = 20  # a GIF's frame duration is a multiple of 10 ms
_RENDER_OPTIONS = RenderOptions(idle_cones=False, static_camera=True)  # thin moving lines compress poorly
_BATCH_SIZE = 8  # frames per task of the encoder thread
_PALETTE_SAMPLE_COUNT = 12  # frames from which a GIF's palette is computed
_PALETTE_SIZE = 127
_X264_COLOR_SPACE = "colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1"  # else players guess from the size
_X264_OPTIONS = {"preset": "veryfast", "crf": "25", "x264-params": _X264_COLOR_SPACE}
_MP4_OPTIONS = {"movflags": "+faststart"}  # the index precedes the frames, so playback starts during download


def compute_frame_times(replay: Replay, seconds: float | None, start: float = 0) -> list[float]:
    """Return the tick of each video frame for `seconds` (None: all) from `start` seconds. The end is held for 1 s."""
    end_tick = min(len(replay.frames) + TICKS_PER_SECOND, (start + (seconds or np.inf)) * TICKS_PER_SECOND)
    return list(np.arange(start * TICKS_PER_SECOND, end_tick, TICKS_PER_SECOND / VIDEO_FPS).tolist())


def render_frames(replay: Replay, times: Iterable[float], width: int) -> Iterator[PixelArray]:
    """Yield `replay` at each of `times` (in ticks) as BGRX pixels of shape (height, `width`, 4)."""
    surface = pygame.Surface(get_frame_size(replay, width), depth=32)  # SDL re-encodes an RLE layer for each new target
    for time in times:
        draw_frame(surface, replay, time, _RENDER_OPTIONS)
        yield np.array(surface.get_buffer()).reshape(surface.height, surface.width, 4)


def _encode_frames(
    frames: Iterable[av.VideoFrame], container: str, codec: str, container_options: dict[str, str], **options: Any
) -> bytes:
    """Return `frames` as a file with one stream that has `options`. A thread encodes while the caller renders."""
    with TemporaryDirectory() as directory:  # MP4's `faststart` reopens the output by name
        path = Path(directory, "video")
        with av.open(str(path), "w", container, container_options=container_options) as file:
            stream = file.add_stream(codec, VIDEO_FPS, **options)
            assert isinstance(stream, av.VideoStream)

            def encode_batch(batch: Iterable[av.VideoFrame]) -> None:
                for frame in batch:
                    file.mux(stream.encode(frame))

            with ThreadPoolExecutor(1) as executor:
                pending = deque[Future[None]]()
                for batch in batched(frames, _BATCH_SIZE, strict=False):
                    pending.append(executor.submit(encode_batch, batch))
                    if len(pending) > 2:  # bounds the memory that queued frames use
                        pending.popleft().result()
                for future in pending:
                    future.result()
            file.mux(stream.encode())
        return path.read_bytes()


def encode_mp4(replay: Replay, width: int = 640, seconds: float | None = None, start: float = 0) -> bytes:
    """Return `seconds` (None: all) of `replay`, from `start` seconds, as an H.264 MP4 that is `width` pixels wide."""
    even_width, even_height = (side // 2 * 2 for side in get_frame_size(replay, width))  # 4:2:0 chroma subsampling
    reformatter = VideoReformatter()

    def convert_frame(pixels: PixelArray) -> av.VideoFrame:
        frame = av.VideoFrame.from_numpy_buffer(pixels[:even_height, :even_width], "bgra")
        return reformatter.reformat(frame, format="yuv420p", interpolation="POINT", threads=1)

    frames = map(convert_frame, render_frames(replay, compute_frame_times(replay, seconds, start), width))
    stream_options = {"width": even_width, "height": even_height, "options": _X264_OPTIONS, "thread_count": 1}
    return _encode_frames(frames, "mp4", "libx264", _MP4_OPTIONS, **stream_options)


def encode_gif(replay: Replay, width: int, seconds: float | None) -> bytes:
    """Return the first `seconds` (None: all) of `replay` as an animated GIF that is `width` pixels wide."""
    times = compute_frame_times(replay, seconds)
    _, height = get_frame_size(replay, width)
    samples = np.vstack(list(render_frames(replay, np.linspace(0, times[-1], _PALETTE_SAMPLE_COUNT).tolist(), width)))
    frames = map(_PaletteQuantizer(samples, (height, width)).quantize_frame, render_frames(replay, times, width))
    return _encode_frames(frames, "gif", "gif", {}, width=width, height=height, pix_fmt="pal8")


class _PaletteQuantizer:
    """Maps all frames to one palette, so that static regions stay equal and the GIF stores only the differences."""

    def __init__(self, samples: PixelArray, shape: tuple[int, int]) -> None:
        """Compute the palette from the BGRX pixels `samples`, for frames whose `shape` is (height, width)."""
        sample_image = Image.fromarray(samples[::3, ::3, 2::-1])  # every third row and column, from BGRX to RGB
        self._palette = sample_image.quantize(_PALETTE_SIZE, Image.Quantize.MAXCOVERAGE, 2)
        colors = np.reshape(self._palette.getpalette() or [], (-1, 3))
        self._argb = np.zeros((256, 4), np.uint8)  # the encoder marks unchanged pixels with a transparent entry
        self._argb[: len(colors)] = np.insert(colors, 0, 255, axis=1)
        self._previous_pixels = np.full(shape, -1, np.int32).ravel()
        self._indices = np.zeros(shape, np.uint8)

    def quantize_frame(self, pixels: PixelArray) -> av.VideoFrame:
        """Return the BGRX `pixels` as a paletted frame. Only those that differ from the last frame are looked up."""
        packed = pixels.view(np.int32).ravel()
        changed = np.flatnonzero(packed != self._previous_pixels)
        self._previous_pixels = packed
        if len(changed):
            row = Image.frombytes("RGB", (len(changed), 1), packed[changed].tobytes(), "raw", "BGRX")
            quantized = row.quantize(palette=self._palette, dither=Image.Dither.NONE)
            self._indices.ravel()[changed] = np.asarray(quantized)[0]
        return av.VideoFrame.from_ndarray((self._indices, self._argb), "pal8")
