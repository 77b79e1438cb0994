"""Sound effects, synthesized from sine waves and noise, and their stereo playback."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pygame
from scipy.ndimage import uniform_filter1d

from arena.matches import Replay
from arena.rendering.scene import Camera
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit import FloatArray, PointArray

_SAMPLE_RATE = 44_100
_VOLUME = 0.22
_OFF_SCREEN_GAIN = 0.3
_MAX_VOICES_PER_SOUND = 2  # in one frame
_MAX_STEP_TICKS = 0.2 * TICKS_PER_SECOND  # a longer step in one frame is a seek, which is silent


def _synthesize_tone(
    seconds: float, frequencies: tuple[float, float], noise_fraction: float = 0, filter_size: int = 1
) -> FloatArray:
    """Return `seconds` of a decaying sweep between two `frequencies` in Hz, mixed with low-pass filtered noise."""
    sample_count = round(seconds * _SAMPLE_RATE)
    tone = np.sin(math.tau * np.cumsum(np.geomspace(*frequencies, sample_count)) / _SAMPLE_RATE)
    noise = np.random.default_rng(0).normal(size=sample_count)
    noise = uniform_filter1d(uniform_filter1d(noise, filter_size), filter_size)
    attack = np.minimum(np.arange(sample_count) / 90, 1)  # a short fade-in, which avoids a click
    envelope = np.linspace(1, 0, sample_count) ** 3 * attack
    return np.asarray(((1 - noise_fraction) * tone + noise_fraction * noise / abs(noise).max()) * envelope)


def synthesize_waveforms() -> dict[str, FloatArray]:
    """Return the mono samples of each sound by name, in the range -1 to 1."""
    return {
        "shot": 0.45 * _synthesize_tone(0.16, (320, 70), 0.55, 10),
        "hit": 0.4 * _synthesize_tone(0.22, (900, 620), 0.4, 3) + 0.25 * _synthesize_tone(0.22, (1370, 1240)),
        "explosion": _synthesize_tone(1.1, (95, 28), 0.7, 48),
        "count": 0.6 * _synthesize_tone(0.25, (523, 523)),
        "go": 0.6 * _synthesize_tone(0.6, (1046, 1046)),
    }


def find_sound_events(replay: Replay, start_time: float, end_time: float) -> dict[str, PointArray]:
    """Return the (n, 2) positions of each sound's events in `replay`, in ticks [`start_time`, `end_time`)."""
    shots = replay.frames.shots
    hits = replay.hits
    position = replay.frames.position
    # Each value is (ticks, tank indices, delay in ticks). A death is recorded at the last tick alive.
    events = {
        "shot": (shots["tick"], shots["owner"], 0),
        "hit": (hits["end_tick"], hits["victim"], 0),
        "explosion": (*replay.deaths.T, 1),
    }
    positions_by_sound = {}
    for name, (ticks, tank_indices, delay) in events.items():
        is_in_range = (start_time <= ticks + delay) & (ticks + delay < end_time)
        positions_by_sound[name] = position[ticks[is_in_range], tank_indices[is_in_range]]
    return positions_by_sound


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Discard writes to file descriptor 2. Without an audio device, ALSA prints many errors there."""
    stderr_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null_file:
            os.dup2(null_file.fileno(), 2)
        yield
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)


class SoundPlayer:
    """Plays the sound effects. Without an audio device, it is silent."""

    def __init__(self) -> None:
        self.is_muted = False
        self._sounds: dict[str, pygame.mixer.Sound] = {}
        self._last_time = 0.0
        self._last_countdown_number = 0
        with suppress(pygame.error), _suppress_native_stderr():  # there may be no audio device
            # Signed 16-bit samples, 2 channels, and a buffer of 512 samples.
            pygame.mixer.init(_SAMPLE_RATE, -16, 2, 512, allowedchanges=0)
            pygame.mixer.set_num_channels(16)
            for name, waveform in synthesize_waveforms().items():
                self._sounds[name] = pygame.mixer.Sound(
                    buffer=np.repeat(waveform * 32767, 2).astype(np.int16).tobytes()
                )

    @property
    def is_audible(self) -> bool:
        """Whether there is an audio device and sound is not muted."""
        return bool(self._sounds) and not self.is_muted

    def toggle_mute(self) -> None:
        """Mute or unmute all sounds."""
        self.is_muted = not self.is_muted

    def play_events(self, replay: Replay, time: float, camera: Camera) -> None:
        """Play the events of `replay` since the last call, up to tick `time`, panned as `camera` sees them."""
        start_time = self._last_time
        self._last_time = time
        is_continuous = 0 < time - start_time <= _MAX_STEP_TICKS  # neither paused nor seeking
        contains_whole_tick = int(time) != math.ceil(start_time) - 1  # events occur only on whole ticks
        if self.is_audible and is_continuous and contains_whole_tick:
            for name, positions in find_sound_events(replay, start_time, time).items():
                pixels = camera.to_screen(positions)
                sources = sorted(zip(camera.is_visible(pixels, 0).tolist(), pixels[:, 0].tolist(), strict=True))
                for is_visible, x in sources[-_MAX_VOICES_PER_SOUND:]:
                    self.play_sound(name, 1 if is_visible else _OFF_SCREEN_GAIN, min(max(x / camera.size[0], 0.2), 0.8))

    def play_countdown(self, number: int) -> None:
        """Beep when the countdown's `number` changes; 0 is the start. Call it every frame."""
        if number != self._last_countdown_number:
            self.play_sound("count" if number else "go")
        self._last_countdown_number = number

    def play_sound(self, name: str, gain: float = 1, pan: float = 0.5) -> None:
        """Play the sound `name` at `gain`, with `pan` from 0 (left) to 1 (right)."""
        if self.is_audible and (channel := self._sounds[name].play()):
            # Constant-power panning: the left and right volumes are square roots.
            channel.set_volume(*(_VOLUME * gain * math.sqrt(2 * fraction) for fraction in (1 - pan, pan)))

    def close(self) -> None:
        """Release the audio device."""
        self._sounds = {}
        pygame.mixer.quit()
