"""The playback clock of the current replay, and background loading of the next playlist item."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from arena.matches import Replay
from arena.matches.recording import is_low_interest
from arena.rendering.scene import Scene
from arena.viewer.auto_camera import CameraTrack
from arena.viewer.player_match import PlayerMatch
from arena.viewer.playlists import Playlist, PlaylistItem
from arena.viewer.tasks import LatestTask
from arena.viewer.warmup import compile_render_kernels
from arena.world.constants import TICKS_PER_SECOND
from arena.world.terrain import get_walls

PLAYBACK_SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16, 64, math.inf)
_MAX_FINITE_SPEED = 256  # the clock's rate at infinite speed
_RESULT_START_TICKS = 0.8 * TICKS_PER_SECOND  # from the end of a match until its result is displayed
_RESULT_END_TICKS = 4 * TICKS_PER_SECOND  # from the end of a match until the next item

_compile_render_kernels_once = cache(compile_render_kernels)


class _LoadedItem(NamedTuple):
    item: PlaylistItem
    replay: Replay
    player_match: PlayerMatch | None
    camera_track: CameraTrack | None


def _load_item(item: PlaylistItem) -> _LoadedItem:
    """Create the match of `item`, and call each kernel needed to draw it, so that none compiles on the UI thread."""
    _compile_render_kernels_once()  # first, or it would queue behind whatever evolution compiles next
    match = item.create_match()
    replay, player_match = (match.to_replay(), match) if isinstance(match, PlayerMatch) else (match, None)
    if item.fallback and is_low_interest(replay):
        return _load_item(item.fallback)
    get_walls(replay.game_map)  # builds and caches the BSP tree
    _, first_id_of_each_kind = np.unique(replay.genomes.headers["kind"], return_index=True)
    for entity_id in first_id_of_each_kind:
        replay.genomes.get_brain(entity_id).trace_genes(np.zeros(1, int), 0, TICKS_PER_SECOND)
    camera_track = None if player_match else CameraTrack.from_replay(replay, item.camera_target)
    return _LoadedItem(item, replay, player_match, camera_track)


class Playback:
    """Plays the items of a playlist in turn."""

    def __init__(self, playlist: Playlist) -> None:
        self.replay: Replay | None = None
        self.item: PlaylistItem | None = None
        self.player_match: PlayerMatch | None = None  # only while in progress; afterwards `replay` is an ordinary one
        self.time = 0.0  # position in `replay`, in ticks
        self.speed = 1.0
        self.is_paused = False
        self.elapsed_seconds = 0.0  # since `item` started, pauses included
        self._camera_track: CameraTrack | None = None
        self._auto_camera_override: bool | None = None  # None defers to `item.uses_auto_camera`
        self._load_task = LatestTask[_LoadedItem]("playback")
        self.set_playlist(playlist)

    def set_playlist(self, playlist: Playlist) -> None:
        """Switch to `playlist` once its first item has loaded. An auto camera that was forced on is reset."""
        self.playlist = playlist
        self._needs_next_item = True
        self._load_task.cancel()
        if self._auto_camera_override:
            self.reset_auto_camera()

    def skip_item(self) -> None:
        """Start loading the next item at the next update."""
        self._needs_next_item = True

    @property
    def is_loading(self) -> bool:
        """Whether the next item has been requested and has not started yet."""
        return self._needs_next_item or self._load_task.is_pending

    @property
    def scene(self) -> Scene | None:
        """The state of `replay` at `time`."""
        return Scene.from_replay(self.replay, self.time) if self.replay else None

    @property
    def generation_number(self) -> float:
        """The generation of the current item. Infinite if it has none, so that it sorts after all generations."""
        return math.inf if self.item is None or self.item.generation_number is None else self.item.generation_number

    @property
    def last_tick(self) -> int:
        """The index of the last frame of `replay`."""
        return len(self.replay.frames) - 1 if self.replay else 0

    @property
    def is_result_visible(self) -> bool:
        """Whether the match has ended and the speed is low enough to read its result."""
        return self.time > self.last_tick + _RESULT_START_TICKS and self.speed <= 16

    @property
    def camera_track(self) -> CameraTrack | None:
        """The auto camera's track, or None while the auto camera is off."""
        is_default = self._auto_camera_override is None and self.item is not None and self.item.uses_auto_camera
        return self._camera_track if self._auto_camera_override or is_default else None

    @property
    def is_auto_camera_on(self) -> bool:
        """Whether `camera_track` controls the camera and the clock."""
        return self.camera_track is not None

    @property
    def effective_speed(self) -> float:
        """`speed` multiplied by the auto camera's time scale."""
        return self.speed * (self.camera_track.get_time_scale(self.time) if self.camera_track else 1)

    def disable_auto_camera(self) -> None:
        """Force the auto camera off for all items."""
        self._auto_camera_override = False

    def reset_auto_camera(self) -> None:
        """Let each item decide whether the auto camera is on."""
        self._auto_camera_override = None

    def toggle_auto_camera(self) -> None:
        """Force the auto camera off, or force it on and resume at normal speed."""
        self._auto_camera_override = not self.is_auto_camera_on
        if self.is_auto_camera_on:
            self.is_paused = False
            self.speed = 1

    def seek_to(self, time: float) -> None:
        """Move to `time`, in ticks, clamped to the replay. Does nothing during a human match."""
        if not self.player_match:
            self.time = min(max(time, 0), self.last_tick)

    def toggle_pause(self) -> None:
        """Pause or resume the clock."""
        self.is_paused = not self.is_paused

    def step(self, tick_count: int) -> None:
        """Pause and move by `tick_count`, which may be negative."""
        self.is_paused = True
        self.seek_to(int(self.time) + tick_count)

    def change_speed(self, offset: int) -> None:
        """Move `offset` entries through `PLAYBACK_SPEEDS`, stopping at either end."""
        self.speed = PLAYBACK_SPEEDS[min(max(PLAYBACK_SPEEDS.index(self.speed) + offset, 0), len(PLAYBACK_SPEEDS) - 1)]

    def update(self, seconds: float) -> None:
        """Advance by `seconds` of real time, request the next item when it is due, and start it once it has loaded."""
        self.elapsed_seconds += seconds
        # A replay continues during loading, which may include compilation. An abandoned human match does not.
        if self.replay and not self.is_paused and not (self.is_loading and self.player_match):
            self._advance_clock(seconds * min(self.speed, _MAX_FINITE_SPEED))
        if self._needs_next_item and not self._load_task.is_pending and (item := next(self.playlist)):
            self._load_task.submit(partial(_load_item, item))
            self._needs_next_item = False
        if loaded_item := self._load_task.poll():
            self._start_item(loaded_item)

    def _advance_clock(self, seconds: float) -> None:
        """Advance `time` and any human match by `seconds` of screen time, and request the next item at the end."""
        track = self.camera_track
        self.time = track.advance_time(self.time, seconds) if track else self.time + seconds * TICKS_PER_SECOND
        if match := self.player_match:
            match.advance_to(self.time)
            self.replay = match.to_replay()
            self.player_match = None if match.battle.is_over else match
        end_time = self.last_tick + _RESULT_END_TICKS
        self.time = min(self.time, end_time)
        has_timed_out = track and self.item and track.to_screen_seconds(self.time) > self.item.max_seconds
        if (self.time == end_time or has_timed_out) and not self._load_task.is_pending:
            self._needs_next_item = True

    def _start_item(self, loaded_item: _LoadedItem) -> None:
        if self.player_match or loaded_item.player_match:
            self.is_paused = loaded_item.player_match is not None  # a human match waits for the player
            self.speed = 1
        self.item, self.replay, self.player_match, self._camera_track = loaded_item
        self.time = float(self.camera_track.replay_times[0]) if self.camera_track else 0.0
        self.elapsed_seconds = 0.0

    def close(self) -> None:
        """Cancel the loading of the next item."""
        self._load_task.cancel()
