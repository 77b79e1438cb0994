"""A camera and replays for the rendering tests."""

import io

import av
import pygame

from arena.rendering.scene import Camera
from tests.scenes import run_scene

IDENTITY_CAMERA = Camera((800, 600), 400, 300, 1.0)  # screen coordinates equal world coordinates


def record_tanks(tick_count, *tanks, **options):
    """Return a replay of `tick_count` ticks. Each of `tanks` is (brain, x, y, heading in degrees)."""
    return run_scene(tick_count, *tanks, **options).to_replay()


def to_bytes(surface):
    return pygame.image.tobytes(surface, "RGBA")


def decode_mp4(content):
    """Return the RGB frames of `content`, after checking that its codec is one that browsers play."""
    with av.open(io.BytesIO(content)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
