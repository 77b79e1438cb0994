"""Hot reload of brain files, and files dropped on the window."""

from pathlib import Path

import pygame
import pytest

import arena
import maps
from arena.rendering.scene import Scene
from arena.settings import DEFAULT_SETTINGS
from arena.storage.replay_file import save_replay
from arena.viewer import playlists
from arena.viewer.hot_reload import FileWatcher, MatchSetup
from tests.viewer.user import User

IDLE_BRAIN = 'rules = [\n  "-> aimRight",\n]\n'
ACTIVE_BRAIN = 'rules = [\n  "-> forward aimRight",\n  "wallAhead -> veerRight",\n  "tankAheadTurret -> fire",\n]\n'
PILLARS_PATH = next(Path(maps.__file__).parent.rglob("pillars.toml"))


@pytest.fixture
def brain_path(working_directory):
    (working_directory / "mybot.toml").write_text(IDLE_BRAIN)
    return working_directory / "mybot.toml"


@pytest.fixture
def author(open_window, brain_path):
    setup = MatchSetup.from_sources([str(brain_path), "sentry"], DEFAULT_SETTINGS, maps.load(maps.DEFAULT_MAP), 0, {})
    user = open_window(None, setup.make_playlist())
    user.controllers.hot_reload.open_setup(setup, 1)
    user.wait_for_caption("Round 1")
    return user


def drop_files(user, *paths):
    for path in paths:
        pygame.event.post(pygame.Event(pygame.DROPFILE, file=str(path)))
    user.run_frames()


def test_save_restarts_same_match_and_scores_equal_duel(author, brain_path):
    hot_reload = author.controllers.hot_reload
    playback = author.playback
    old_brain = arena.load_brain(brain_path)
    playback.skip_item()
    author.wait_for_caption("Round 2")
    replay = playback.replay
    author.press_key("escape")
    brain_path.with_suffix(".tmp").write_text(ACTIVE_BRAIN)
    brain_path.with_suffix(".tmp").replace(brain_path)
    author.wait_until(lambda: playback.replay is not replay and hot_reload.comparison.current_score, 0)
    assert playback.replay.genomes.get_brain(0) == arena.load_brain(brain_path) != old_brain
    assert (playback.replay.frames.position[0] == replay.frames.position[0]).all()
    assert (author.controllers.view.selected_index, author.controllers.view.active_tab) == (0, "Tank")
    for score, brain in (
        (hot_reload.comparison.previous_score, old_brain),
        (hot_reload.comparison.current_score, brain_path),
    ):
        duel_result = arena.duel(brain, "sentry", 200, threads=1)
        assert score == (duel_result.wins, duel_result.draws, duel_result.losses)


def test_invalid_save_keeps_last_valid_brain_until_fixed(author, brain_path):
    hot_reload = author.controllers.hot_reload
    replay = author.playback.replay
    brain_path.write_text(ACTIVE_BRAIN.replace("veerRight", "veerRihgt"))
    author.wait_until(lambda: hot_reload.diagnostics, 0)
    assert hot_reload.has_overlay
    assert author.playback.replay is replay
    brain_path.write_text(ACTIVE_BRAIN)
    author.wait_until(lambda: author.playback.replay is not replay, 0)
    assert not hot_reload.diagnostics


def test_file_saved_in_steps_is_loaded_once_when_complete(brain_path):
    watcher = FileWatcher([str(brain_path)])
    results = []
    for step in (
        brain_path.unlink,
        lambda: brain_path.write_text(ACTIVE_BRAIN[:20]),
        lambda: brain_path.write_text(ACTIVE_BRAIN),
        lambda: 0,
        lambda: 0,
    ):
        step()
        results.append(watcher.poll())
    assert results == [{}, {}, {}, {str(brain_path): arena.load_brain(brain_path)}, {}]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (ACTIVE_BRAIN.replace("veerRight", "veerRihgt"), 3),
        (ACTIVE_BRAIN.replace('veerRight",', 'veerRight"'), 4),
        (ACTIVE_BRAIN.removesuffix("]\n"), 4),
        (ACTIVE_BRAIN + "chose = 'all'\n", 6),
        (ACTIVE_BRAIN + "[radar]\nchassis = { field = 9, range = 99 }\nturret = { field = 999, range = 99 }\n", 8),
        (ACTIVE_BRAIN + "[radar]\nturret = { field = 170, range = 700 }\n", 7),
        ("", None),
    ],
)
def test_diagnostic_has_line_number_of_error(brain_path, text, line):
    watcher = FileWatcher([str(brain_path)])
    brain_path.write_text(text)
    watcher.poll()
    assert watcher.poll()[str(brain_path)].line_number == line


def test_dropped_brain_and_map_join_hot_reload_match(author, working_directory):
    (working_directory / "other.toml").write_text(ACTIVE_BRAIN)
    drop_files(author, PILLARS_PATH, working_directory / "other.toml")
    author.wait_until(lambda: author.playback.replay.game_map.name == "pillars")
    assert author.playback.replay.names == ("mybot", "sentry", "other")


def test_dropped_tiled_map_is_loaded(author, working_directory):
    (working_directory / "level.tmx").write_text('<map width="20" height="15" tilewidth="32" tileheight="32"/>')
    drop_files(author, working_directory / "level.tmx")
    author.wait_until(lambda: author.playback.replay.game_map.name == "level")


@pytest.mark.parametrize("name", ["bad.run", "bad.replay", "bad.toml", "bad.xml", "bad.map", "bad.tmj", "bad.png"])
def test_invalid_dropped_file_shows_toast_and_changes_nothing(open_window, working_directory, name):
    user = open_window(None, playlists.make_replay_playlist(arena.battle(["sentry"] * 2, record=True).to_replay()))
    playlist = user.playback.playlist
    (working_directory / name).write_text("nonsense")
    drop_files(user, working_directory / name)
    user.wait_until(lambda: name in user.controllers.toasts.current_message)
    assert user.playback.playlist is playlist


def test_live_run_continues_after_any_drop(user, brain_path, working_directory):
    save_replay(arena.battle(["sentry"] * 2, record=True).to_replay(), working_directory / "a.replay")
    start_generation = user.run_model.latest.number
    drop_files(user, PILLARS_PATH)
    user.wait_until(lambda: user.playback.replay.game_map.name == "pillars")
    for path, caption in (
        (brain_path, "Round 1"),
        (working_directory / "a.replay", "Replay"),
        (working_directory / "my.run", "my.run: "),
    ):
        drop_files(user, path)
        user.wait_for_caption(caption)
    user.press_key("e")
    user.wait_until(lambda: user.run_model.latest.number > start_generation + 5)


def test_watch_accepts_any_mix_of_brain_sources(thinktank, brain_path, working_directory):
    assert "mybot v hunter" in thinktank(f"watch {brain_path}")
    assert "mybot v sentry v mybot" in thinktank(f"watch {brain_path} sentry {working_directory} --team-size 2")
    assert "hunter" in thinktank.get_error("watch huntre")
    assert "for a run" in thinktank.get_error(f"watch {brain_path} hunter --resume")


def test_duplicate_names_are_numbered():
    scene = Scene.from_replay(arena.battle(["hunter", "sentry", "hunter"], record=True).to_replay(), 0)
    assert [scene.get_label(tank_index) for tank_index in range(3)] == ["hunter #1", "sentry", "hunter #2"]


def test_invalid_file_opens_with_diagnostic_if_display_exists(thinktank, brain_path, monkeypatch):
    def fix_brain_file(window):
        user = User(window)
        hot_reload = window.controllers.hot_reload
        assert (hot_reload.has_overlay, hot_reload.diagnostics[str(brain_path)].line_number) == (True, 3)
        brain_path.write_text(ACTIVE_BRAIN)
        user.wait_until(lambda: len(user.playback.replay.genomes.get_brain(0).genes) == 3, 0)
        assert (hot_reload.diagnostics, hot_reload.comparison.has_previous) == ({}, False)
        window.close()

    brain_path.write_text(ACTIVE_BRAIN.replace("veerRight", "veerRihgt"))
    assert "veerRihgt" in thinktank.get_error(f"watch {brain_path} hunter")
    monkeypatch.setattr("arena.viewer.window.has_display", lambda: True)
    monkeypatch.setattr("arena.viewer.window.Window.run", fix_brain_file)
    assert "mybot v hunter" in thinktank(f"watch {brain_path} hunter")
    assert "gone.toml" in thinktank.get_error("watch gone.toml hunter")


def test_title_disambiguates_duplicate_names(thinktank, brain_path):
    brain_path.write_text('name = "hunter"\n' + ACTIVE_BRAIN)
    assert "mybot.toml v hunter" in thinktank(f"watch {brain_path}")
    assert "hunter against itself" in thinktank("watch hunter")
