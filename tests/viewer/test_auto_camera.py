"""The auto camera, the default playlists, session switching and sound."""

from itertools import pairwise, repeat

import numpy as np
import pygame
import pytest

import arena
from arena.cli.session_factories import build_session_factories
from arena.matches.recording import compute_interest, is_low_interest
from arena.storage.run_reader import RunReader
from arena.viewer import default_playlists, playlists
from arena.viewer.auto_camera import CameraTrack, find_final_kill
from arena.viewer.playlists import PlaylistItem
from arena.viewer.sound import SoundPlayer, find_sound_events, synthesize_waveforms
from arena.viewer.window import Window
from tests.scenes import IDLE
from tests.viewer.shot_gaps import VIEW_SIZE, simulate_playback
from tests.viewer.user import User, make_live_run


def record_replay(*brains, seed=0, game_map="outpost"):
    return arena.battle(brains, game_map, seed, record=True).to_replay()


@pytest.fixture(scope="module")
def replay_with_kill():
    return next(
        replay
        for seed in range(20)
        if len(find_final_kill(replay := record_replay("rusher", "hunter", "patrol", seed=seed)))
    )


def test_gap_between_visible_shots_is_under_4_seconds():
    replays = [record_replay("hunter", "sentry", "patrol", seed=seed, game_map="maze") for seed in range(6)]
    replays = [replay for replay in replays if len(replay.frames.shots)]
    assert max(np.diff(replay.frames.shots["tick"], prepend=0).max() for replay in replays) > 8 * 30
    items = [PlaylistItem(lambda replay=replay: replay, "", uses_auto_camera=True) for replay in replays]
    assert simulate_playback(iter(items * 9), 90)[0] < 4


def test_camera_is_zoomed_and_smooth_and_shows_final_kill_in_slow_motion(replay_with_kill):
    track = CameraTrack.from_replay(replay_with_kill)
    end = len(replay_with_kill.frames) - 1
    camera = track.get_camera(end, VIEW_SIZE)
    assert camera.zoom > 1.3
    assert np.abs(np.diff(track.centers, 2, axis=0)).max() < 4
    assert track.get_time_scale(end) < 0.5
    assert camera.is_visible(
        camera.to_screen(replay_with_kill.frames.position[end - 1, replay_with_kill.deaths[-1, 1]]), 0
    )


def test_low_interest_match_is_replaced_by_fallback(replay_with_kill):
    idle_replay = record_replay(IDLE, IDLE)
    assert is_low_interest(idle_replay)
    assert compute_interest(idle_replay) < compute_interest(replay_with_kill)
    assert CameraTrack.from_replay(idle_replay).to_screen_seconds(len(idle_replay.frames)) < 2
    item = PlaylistItem(
        lambda: idle_replay,
        "own",
        uses_auto_camera=True,
        fallback=PlaylistItem(lambda: replay_with_kill, "fallback", uses_auto_camera=True),
    )
    assert simulate_playback(repeat(item), 0.1)[1][0][1].caption == "fallback"


def test_auto_camera_is_opt_in_for_replay_and_any_input_disables_it(open_window, replay_with_kill):
    user = open_window(None, playlists.make_replay_playlist(replay_with_kill))
    assert not user.playback.is_auto_camera_on
    center = user.window.viewport.rect.center
    for interrupt in (
        lambda: user.press_key("o"),
        lambda: user.click_at(center),
        lambda: user.post_event(pygame.MOUSEWHEEL, y=1),
    ):
        user.press_key("d")
        user.press_key("s")
        user.post_event(pygame.MOUSEMOTION, pos=center)
        assert user.playback.is_auto_camera_on
        interrupt()
        assert not user.playback.is_auto_camera_on
    user.click_button("Director")
    assert user.playback.is_auto_camera_on


def test_inactive_session_is_suspended_saved_and_resumable(working_directory, replay_with_kill):
    def create_run(variant):
        return make_live_run(working_directory / f"{variant}.run", "population=16", variant=variant)

    window = Window(
        None,
        playlists.make_replay_playlist(replay_with_kill),
        (1280, 800),
        build_session_factories(1)._replace(create_run=create_run),
    )
    user = User(window)
    try:
        user.click_button("Classic")
        classic = window.controllers.run_model
        user.wait_until(lambda: classic.latest and classic.latest.number > 2)
        user.click_button("Ecology")
        user.wait_until(lambda: window.controllers.playback.replay and classic.tank_tick_rate == 0)
        assert "built-in" in window.controllers.playback.item.banner.title
        suspended_generation = classic.latest.number
        user.click_button("Yours")
        assert window.controllers.playback.replay is replay_with_kill
        assert classic.latest.number == suspended_generation
        user.click_button("Classic")
        user.wait_until(lambda: classic.latest.number > suspended_generation)
    finally:
        window.close()
    assert RunReader(classic.path).read_generation().number > suspended_generation
    assert RunReader(working_directory / "ecology.run").read_generation().settings.economy == "energy"


def test_intro_names_champion_and_initial_tanks(user):
    user.wait_until(
        lambda: user.run_model.best_champion and len(user.run_model.win_rates) == len(user.run_model.checkpoints)
    )
    user.run_model.best_champion = user.run_model.best_champion._replace(generation=20)
    playlist = default_playlists.make_intro_playlist(user.run_model)
    assert set(next(playlist).create_match().names) == {"Clueless"}
    assert next(playlist).create_match().names == ("Best so far", *["Clueless"] * 5)


def test_each_event_sounds_once_and_no_waveform_clips(replay_with_kill):
    times = np.arange(0, len(replay_with_kill.frames) + 9, 3.7)
    events = [find_sound_events(replay_with_kill, *interval) for interval in pairwise(times)]
    counts = [sum(len(frame[name]) for frame in events) for name in ("shot", "hit", "explosion")]
    assert counts == [len(replay_with_kill.frames.shots), len(replay_with_kill.hits), len(replay_with_kill.deaths)]
    assert all(0.1 < np.abs(waveform).max() <= 1 for waveform in synthesize_waveforms().values())


@pytest.mark.parametrize(
    ("driver", "is_muted", "expects_sound"), [("dummy", False, True), ("dummy", True, False), ("none", False, False)]
)
def test_sound_plays_unless_muted_or_without_device(
    driver, is_muted, expects_sound, replay_with_kill, monkeypatch, capfd
):
    pygame.mixer.quit()
    monkeypatch.setenv("SDL_AUDIODRIVER", driver)
    sound = SoundPlayer()
    tick = int(replay_with_kill.deaths[0, 0]) + 1
    sound.is_muted = is_muted
    for time in tick - 0.25, tick + 0.25:
        sound.play_events(replay_with_kill, time, CameraTrack.from_replay(replay_with_kill).get_camera(time, VIEW_SIZE))
    assert bool(pygame.mixer.get_init() and pygame.mixer.get_busy()) == expects_sound
    sound.close()
    assert capfd.readouterr().err == ""
