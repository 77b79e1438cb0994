"""A human match from briefing to result, and key handling on any keyboard layout."""

from functools import partial

import pygame
import pytest

import arena
import maps
from arena.adaptation.ladder import Ladder, Matchup, describe_play_style
from arena.viewer import playlists
from tests.scenes import GUNNER, IDLE

RAMMER = arena.Brain.from_rules(
    *("-> forward", "heardLeft !heardRight -> veerLeft", "heardRight !heardLeft -> veerRight"),
    *("wallAhead -> spinRight", "bumpFront tankAheadTurret -> fire"),
)


@pytest.fixture
def player(open_window):
    ladder = Ladder([IDLE.with_name(f"idle {level}") for level in range(40)], "even")
    return open_window(
        None, playlists.make_player_playlist(partial(Matchup, ladder), maps.load("open"), 1, arena.Settings(), [])
    )


@pytest.fixture
def spectator(open_window):
    return open_window(None, playlists.make_replay_playlist(arena.battle(["hunter"] * 2, record=True).to_replay()))


def test_escape_never_starts_match_and_countdown_freezes_time(player):
    machine = player.controllers.match_machine
    for key, phase in ("escape", "briefing"), ("w", "countdown"), ("escape", "briefing"), ("return", "countdown"):
        player.press_key(key)
        player.run_frames(2, 0.1)
        assert (machine.phase, player.playback.time) == (phase, 0)
    player.start_match()
    player.hold_key("escape")
    player.hold_key("escape")
    assert machine.phase == "pause"


@pytest.mark.parametrize("key_name", ["a", "q", "\N{CYRILLIC SMALL LETTER EF}"])
def test_driving_uses_physical_keys(player, key_name):
    player.press_key(key_name, physical_key="a")
    player.start_match()
    player.run_frames(2, 0.1)
    before = player.playback.scene.heading[0]
    player.hold_key(key_name, physical_key="a")
    player.run_frames(3, 0.1)
    assert (player.playback.scene.heading[0] != before, player.controllers.is_closing) == (True, False)


def test_result_waits_for_input_and_win_raises_ladder_level(player):
    machine = player.controllers.match_machine
    match = player.playback.player_match
    player.start_match()
    player.press_key("space")
    player.run_frames(2, 0.1)
    assert 0 < match.reload_fraction < 1
    match.battle.world.tanks["life"][1] = 1
    player.run_frames(12, 0.5)
    player.press_key("space")
    assert (machine.phase, match.outcome) == ("result", 1)
    player.click_button("Next match (Enter)")
    player.wait_until(lambda: machine.phase == "briefing")
    assert machine.player_match.level_index > match.level_index
    assert machine.player_match.enemy_name == f"idle {machine.player_match.level_index}"
    player.click_button("Quit (Backspace)")
    assert player.controllers.is_closing


def test_match_hides_panels_until_player_exits(spectator):
    spectator.press_key("tab")
    spectator.press_key("p")
    spectator.wait_for_caption("A duel")
    assert "Keys" not in spectator.window.canvas.button_rects
    spectator.click_button("Back to watching (Backspace)")
    spectator.wait_for_caption("Replay")
    assert "Keys" in spectator.window.canvas.button_rects
    assert (spectator.playback.is_paused, spectator.controllers.view.render_options.radar) == (False, True)


def test_duel_numbers_duplicate_name_and_can_be_repeated(spectator):
    machine = spectator.controllers.match_machine
    spectator.press_key("tab")
    spectator.press_key("tab")
    spectator.press_key("p")
    spectator.wait_for_caption("A duel")
    first = machine.player_match
    spectator.start_match()
    first.battle.world.tanks["life"][0] = 1
    spectator.wait_until(lambda: machine.phase == "result", seconds=0.5)
    spectator.click_button("Again (Enter)")
    spectator.wait_until(lambda: machine.phase == "briefing")
    assert (first.outcome, machine.player_match.battle.is_over, machine.player_match.enemy_name) == (
        -1,
        False,
        "hunter #2",
    )
    spectator.press_key("escape")
    spectator.wait_for_caption("Replay")


def test_duplicate_name_keeps_its_number_after_takeover(spectator):
    spectator.press_key("tab")
    spectator.press_key("return")
    spectator.wait_for_caption("You have the controls")
    assert spectator.playback.replay.names == ("You", "hunter #2")


def test_focus_loss_pauses_match_and_shows_cursor(player):
    player.start_match()
    assert not pygame.mouse.get_visible()
    player.post_event(pygame.WINDOWFOCUSLOST)
    assert (player.controllers.match_machine.phase, pygame.mouse.get_visible()) == ("pause", True)


def test_shortcuts_use_letter_and_fall_back_to_physical_key(spectator):
    spectator.press_key("'", physical_key="q")
    spectator.press_key("a", physical_key="q")
    assert not spectator.controllers.is_closing
    spectator.press_key("\N{CYRILLIC SMALL LETTER SHORT I}", physical_key="q")
    assert spectator.controllers.is_closing


def test_key_repeat_steps_repeatedly_but_saves_once(spectator, working_directory):
    start = int(spectator.playback.time)
    for _ in range(3):
        spectator.hold_key("r", pygame.KMOD_CTRL)
        spectator.hold_key(".")
    assert (len(list((working_directory / "data/replays").iterdir())), spectator.playback.time) == (1, start + 3)


@pytest.mark.parametrize(
    ("brain", "changes", "expected_text"),
    [
        ("sentry", {}, "Lies in wait"),
        (arena.Brain.from_rules("coin -> forward", "coin wallAhead -> veerLeft"), {}, "Stops"),
        (RAMMER, {}, "close in"),
        (GUNNER, {}, "sprays"),
        (GUNNER, {"reload_time": 4}, "sprays"),
        ("sentry", {"reload_time": 0.1}, "fires from"),
    ],
)
def test_play_style_description_matches_behavior(brain, changes, expected_text, monkeypatch):
    monkeypatch.setattr("arena.adaptation.ladder._STYLE_OPPONENTS", ("hunter", "rusher", "patrol"))  # never evolved
    settings = arena.Settings(**changes)
    assert expected_text in describe_play_style(arena.load_brain(brain), maps.load(maps.DEFAULT_MAP), settings)
