"""The auto camera: the shots of a replay to feature, the playback rate between them, and the camera path."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from arena.matches import Replay
from arena.rendering.scene import Camera
from arena.world.constants import TICKS_PER_SECOND
from arena.world.state import HIT_TANK, ShotArray
from classifier.jit import FloatArray, IndexArray, PointArray
from maps import Map

# Timing, in ticks.
_MIN_SHOT_INTERVAL = 1.0 * TICKS_PER_SECOND  # between featured shots
_MAX_SHOT_INTERVAL = 2.7 * TICKS_PER_SECOND  # a longer gap is skipped
_LEAD_IN = 0.7 * TICKS_PER_SECOND  # played at normal speed before a shot that follows a skip
_LEAD_OUT = 0.9 * TICKS_PER_SECOND  # played at normal speed after a shot that precedes a skip
_SKIP_DURATION = 0.4 * TICKS_PER_SECOND  # screen time of a skipped gap
_MAX_DURATION = 30 * TICKS_PER_SECOND  # screen time, beyond which the middle of a match is skipped
_ENDING_DURATION = 8 * TICKS_PER_SECOND  # never skipped with the middle
_SLOW_MOTION_TICKS = 9  # before and after the final kill
_SLOW_MOTION_RATE = 0.3
_SMOOTHING_SIGMA = 0.55 * TICKS_PER_SECOND  # of the first Gaussian filter of the path
_SMOOTHING_PASS_COUNT = 6

# Framing, in world units.
_PAN_COST_DISTANCE = 250  # a pan of this length cancels the score of a hit
_VIEW_ASPECT = np.array([4 / 3, 1])  # of the region that is visible in every window
_CLOSE_VIEW_HEIGHT = 340
_WIDE_VIEW_HEIGHT = 440
_LARGE_MATCH_VIEW_HEIGHT = 700
_LARGE_MATCH_TANKS = 16  # a match with more tanks is large
_TANK_MARGIN = 50  # between a featured tank and the edge of the view
_MAP_MARGIN = 45  # how far the view may extend beyond the map


def find_final_kill(replay: Replay) -> ShotArray:
    """Return an array of the shot that ended `replay`, which is empty if no shot did."""
    if not len(replay.deaths):
        return replay.hits[:0]
    frame, tank_index = replay.deaths[-1]
    hits = replay.hits
    ends_match = frame >= len(replay.frames) - 3
    is_fatal = (hits["victim"] == tank_index) & (abs(hits["end_tick"] - frame) <= 1) & ends_match
    return np.asarray(hits[is_fatal][-1:])


def select_key_shots(replay: Replay, target_index: int | None = None) -> ShotArray:
    """Return the shots of `replay` to feature, in order, one every 1 to 3 seconds and ending with the final kill.

    Shots by tank `target_index` are preferred, then hits, and shots near the previous one.
    """
    kill = find_final_kill(replay)
    shots = np.sort(replay.frames.shots, order="tick")
    shots = shots[shots["tick"] < kill["tick"][0]] if len(kill) else shots
    ticks = shots["tick"]
    positions = shots["x"] + 1j * shots["y"]
    scores = (shots["collision_type"] == HIT_TANK) + 3.0 * (shots["owner"] == target_index)
    selected: list[int] = []
    start = 0
    screen_ticks = 0.0
    while start < len(shots):
        last_tick = ticks[selected[-1]] + _MAX_SHOT_INTERVAL if selected else _LEAD_IN
        candidates = slice(start, max(int(np.searchsorted(ticks, last_tick)), start + 1))
        pan_costs = abs(positions[candidates] - positions[selected[-1]]) / _PAN_COST_DISTANCE if selected else 0
        best_index = start + int(np.argmax(scores[candidates] - pan_costs))
        screen_ticks += min(ticks[best_index] - (ticks[selected[-1]] if selected else 0), _MAX_SHOT_INTERVAL)
        selected.append(best_index)
        # Once the screen time is nearly used up, skip to the ending.
        resume_tick = ticks[-1] - _ENDING_DURATION if screen_ticks > _MAX_DURATION - _ENDING_DURATION else 0
        start = int(np.searchsorted(ticks, max(ticks[best_index] + _MIN_SHOT_INTERVAL, resume_tick)))
    return np.concatenate([shots[selected], kill])


def build_time_warp(replay: Replay, shots: ShotArray) -> tuple[FloatArray, FloatArray]:
    """Return the replay times and screen times, in ticks, of a piecewise linear warp that dwells on `shots`."""
    end_tick = len(replay.frames) - 1
    kill = find_final_kill(replay)
    start_time = max(shots["tick"][0] - _LEAD_IN, 0) if len(shots) else max(end_tick - _MIN_SHOT_INTERVAL, 0)
    replay_times = [start_time]
    durations = [0.0]

    def add_keyframe(replay_time: float, duration: float | None = None) -> None:
        """Reach `replay_time`, if it is still ahead, in `duration` screen ticks (None: at normal speed)."""
        if replay_time > replay_times[-1]:
            durations.append(replay_time - replay_times[-1] if duration is None else duration)
            replay_times.append(replay_time)

    def add_keyframes_skipping_gap(replay_time: float, max_gap: float, lead_in: float) -> None:
        """Reach `replay_time`. If it is over `max_gap` ticks ahead, fast-forward until `lead_in` ticks before it."""
        if replay_time - replay_times[-1] > max_gap:
            add_keyframe(replay_times[-1] + _LEAD_OUT)
            add_keyframe(replay_time - lead_in, _SKIP_DURATION)
        add_keyframe(replay_time)

    for tick in shots["tick"].tolist():
        add_keyframes_skipping_gap(tick, _MAX_SHOT_INTERVAL, _LEAD_IN)
    if len(kill):
        add_keyframe(end_tick - _SLOW_MOTION_TICKS)
        add_keyframe(
            end_tick + _SLOW_MOTION_TICKS, (end_tick + _SLOW_MOTION_TICKS - replay_times[-1]) / _SLOW_MOTION_RATE
        )
    else:
        add_keyframes_skipping_gap(end_tick, _LEAD_OUT + 2 * _SKIP_DURATION, _SKIP_DURATION / 2)
    add_keyframe(end_tick + _MAX_DURATION)  # the result is displayed at normal speed
    return np.array(replay_times, float), np.cumsum(durations)


def _find_shot_targets(replay: Replay, shots: ShotArray) -> IndexArray:
    """Return the index of the tank that each of `shots` hit, or else of the living enemy nearest to its shooter."""
    position = replay.frames.position
    ticks = shots["tick"]
    owners = shots["owner"]
    sides = np.array(replay.teams or range(position.shape[1]))
    distance = np.linalg.norm(position[ticks] - position[ticks, owners][:, None], axis=-1)
    distance[~replay.frames.alive[ticks] | (sides == sides[owners][:, None])] = np.inf
    return np.where(shots["collision_type"] == HIT_TANK, shots["victim"], distance.argmin(axis=1))


def compute_camera_path(replay: Replay, shots: ShotArray, replay_times: FloatArray) -> tuple[PointArray, float]:
    """Return the view's center at each of `replay_times`, shape (n, 2), and its height, in world units.

    The path anticipates `shots`. The height is constant, which is calmer and lets scaled sprites be cached.
    """
    size = np.array([replay.game_map.width, replay.game_map.height])
    position = replay.frames.position
    if not len(shots):
        return np.tile(size / 2, (len(replay_times), 1)), float((size / _VIEW_ASPECT).max())
    shooters = position[shots["tick"], shots["owner"]]
    targets = _find_shot_targets(replay, shots)
    spread = (abs(shooters - position[shots["tick"], targets]) / _VIEW_ASPECT).max(axis=1)
    height = (
        _LARGE_MATCH_VIEW_HEIGHT
        if position.shape[1] > _LARGE_MATCH_TANKS
        else _CLOSE_VIEW_HEIGHT
        if np.percentile(spread, 75) < 200
        else _WIDE_VIEW_HEIGHT
    )
    max_offset = _VIEW_ASPECT * height / 2 - _TANK_MARGIN
    shot_indices = np.searchsorted(replay_times, shots["tick"])

    # The shot to frame at each time: the next one takes over two thirds of the way from the previous one.
    featured_shots = np.searchsorted((shot_indices[:-1] + 2 * shot_indices[1:]) / 3, np.arange(len(replay_times)))
    frames = replay_times.astype(int).clip(0, len(position) - 1)
    shooter = position[frames, shots["owner"][featured_shots]]
    target = position[frames, targets[featured_shots]]
    path = shooter + ((target - shooter) / 2).clip(-max_offset, max_offset)
    # From just before the last impact, move halfway towards the target.
    path = np.where((replay_times >= shots["end_tick"][-1] - 3)[:, None], (path + target) / 2, path)
    for sigma in np.geomspace(_SMOOTHING_SIGMA, _SMOOTHING_SIGMA / 4, _SMOOTHING_PASS_COUNT):
        path = gaussian_filter1d(path, sigma, axis=0, mode="nearest")
        # Smoothing may move a shooter out of view at its shot, so move the path back.
        correction = path[shot_indices].clip(shooters - max_offset, shooters + max_offset) - path[shot_indices]
        path += np.column_stack([np.interp(np.arange(len(path)), shot_indices, axis) for axis in correction.T])
    return path, height


@dataclass(frozen=True)
class CameraTrack:
    """The auto camera's timing and path for one replay, sampled at each tick of screen time."""

    game_map: Map
    replay_times: FloatArray  # (n,), in ticks
    centers: PointArray  # (n, 2), in world units
    view_height: float  # in world units

    @classmethod
    def from_replay(cls, replay: Replay, target_index: int | None = None) -> CameraTrack:
        """Return the track for `replay`, favoring the shots of tank `target_index` if it is given."""
        shots = select_key_shots(replay, target_index)
        keyframe_times, screen_ticks = build_time_warp(replay, shots)
        replay_times = np.interp(np.arange(screen_ticks[-1]), screen_ticks, keyframe_times)
        return cls(replay.game_map, replay_times, *compute_camera_path(replay, shots, replay_times))

    def to_screen_seconds(self, time: float) -> float:
        """Return the seconds of screen time until the replay reaches `time`, in ticks."""
        return float(np.interp(time, self.replay_times, np.arange(len(self.replay_times)))) / TICKS_PER_SECOND

    def advance_time(self, time: float, seconds: float) -> float:
        """Return the replay time, in ticks, that is `seconds` of screen time after `time`."""
        screen_ticks = (self.to_screen_seconds(time) + seconds) * TICKS_PER_SECOND
        return float(np.interp(screen_ticks, np.arange(len(self.replay_times)), self.replay_times))

    def get_time_scale(self, time: float) -> float:
        """Return the replay ticks for each tick of screen time, at replay time `time`."""
        index = min(max(int(np.searchsorted(self.replay_times, time)), 1), len(self.replay_times) - 1)
        return float(self.replay_times[index] - self.replay_times[index - 1])

    def get_camera(self, time: float, size: tuple[int, int]) -> Camera:
        """Return the camera at replay time `time`, for a viewport of `size` pixels."""
        map_camera = Camera.fit_map(self.game_map, size)
        zoom = max(min(size[1], size[0] * 3 / 4) / self.view_height, map_camera.zoom)
        center = np.array([np.interp(time, self.replay_times, axis) for axis in self.centers.T])
        map_center = np.array([map_camera.x, map_camera.y])
        max_offset = (map_center + _MAP_MARGIN - np.divide(size, 2 * zoom)).clip(0)
        x, y = center.clip(map_center - max_offset, map_center + max_offset).tolist()
        return Camera(size, x, y, zoom)
