"""The layout and content of encoded videos."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

import arena
from arena.rendering.video import compute_frame_times, encode_gif, encode_mp4, render_frames
from arena.storage.replay_file import load_replay
from tests.rendering.helpers import decode_mp4


def test_mp4_index_precedes_the_frames():
    content = encode_mp4(load_replay(Path(__file__).parents[1] / "stored" / "format-1.replay"), width=160, seconds=0.5)
    box_types, offset = [], 0
    while offset < len(content):
        box_types.append(content[offset + 4 : offset + 8])
        offset += int.from_bytes(content[offset : offset + 4])
    assert box_types.index(b"moov") < box_types.index(b"mdat")


def test_mp4_matches_rendered_frames_at_odd_width(thinktank, working_directory):
    thinktank("record hunter rusher --seconds 1 --width 203 --title Final --out final.MP4")
    frames = decode_mp4((working_directory / "final.MP4").read_bytes())
    replay = arena.battle(["hunter", "rusher"], record=True).to_replay("Final")
    expected = next(render_frames(replay, [28.5], 203))[:, :202, 2::-1].astype(int)
    assert (len(frames), frames[0].shape) == (20, (152, 202, 3))
    assert abs(frames[-1] - expected).mean() < 4
    assert "hunter v rusher" in thinktank("record hunter rusher --out fight.replay")


def test_lone_surrogate_in_name_is_rendered_as_question_mark():
    name = "caf\udce9"
    replay = arena.battle([arena.load_brain("hunter").with_name(name), "rusher"], record=True).to_replay(name)
    expected = replace(replay, title="caf?", names=("caf?", "rusher"))
    assert np.array_equal(*render_frames(replay, [0], 640), *render_frames(expected, [0], 640))


def test_gif_frames_equal_rendered_frames_quantized_to_palette():
    replay = arena.battle(["hunter", "rusher"], record=True).to_replay()
    with Image.open(io.BytesIO(encode_gif(replay, 160, 1))) as gif:
        palette = gif.copy()
        assert (gif.info["duration"], gif.info["loop"]) == (50, 0)
        for frame, time in zip(ImageSequence.Iterator(gif), compute_frame_times(replay, 1), strict=True):
            rendered = Image.fromarray(next(render_frames(replay, [time], 160))[..., 2::-1])
            expected = rendered.quantize(palette=palette, dither=Image.Dither.NONE).convert("RGB")
            assert np.array_equal(frame.convert("RGB"), expected)
