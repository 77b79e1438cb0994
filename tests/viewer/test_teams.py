"""Teams in the window, and a human's match with allies."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest

import arena
import maps
from arena.adaptation.ladder import Matchup, Opponent
from arena.brains import Brain, load_brain
from arena.rendering.appearance import get_teams
from arena.rendering.hud import get_call_ripple_ages
from arena.rendering.scene import Scene
from arena.rendering.sensors import _find_gunsight_targets
from arena.storage.replay_file import load_replay, save_replay
from arena.support.palette import TEAM_COLORS
from arena.viewer import playlists
from arena.viewer.overlays import find_winning_team

IDLE = Brain.from_rules(name="idle")
TEAM_SETTINGS = arena.Settings(team_size=4, life=5)
#: Transforms of linear RGB for normal vision, protanopia and deuteranopia (Viénot et al., 1999).
COLOR_VISION_MATRICES = (
    np.eye(3),
    np.array([[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]]),
    np.array([[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]]),
)


def record_team_match(teams, brain="hunter"):
    return arena.battle([brain] * len(teams), "open", 1, True, TEAM_SETTINGS, teams).to_replay()


@pytest.mark.parametrize("matrix", COLOR_VISION_MATRICES)
def test_team_colors_are_distinct_with_color_blindness(matrix):
    linear = (np.array([color for _, color in TEAM_COLORS]) / 255) ** 2.2
    perceived = 255 * (linear @ matrix.T).clip(0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(first - second) for first, second in combinations(perceived, 2)) > 50
    assert np.linalg.norm(perceived[0] - perceived[1]) > 150


def test_gunsight_is_never_drawn_on_ally():
    replay = record_team_match([0, 1] * 4)
    scenes = (Scene.from_replay(replay, tick) for tick in range(0, len(replay.frames), 5))
    pairs = [pair for scene in scenes for pair in _find_gunsight_targets(scene, np.arange(8)).items()]
    assert pairs
    assert all(replay.teams[player_index] != replay.teams[target_index] for player_index, target_index in pairs)


def test_copies_are_numbered_and_friendly_hits_are_not_counted():
    replay = record_team_match([0, 1] * 8)
    final = Scene.from_replay(replay, len(replay.frames))
    assert [final.get_label(index, 13) for index in range(4)] == ["hunter #1", "hunter #1", "hunter #2", "hunter #2"]
    assert replay.stats["friendly_hits"].any()
    assert final.count_hits().tolist() == replay.stats["hits"].tolist()
    assert replay.ranking[0] in find_winning_team(final).player_indices
    assert Scene.from_replay(replay, 0).get_life_fraction(0) == pytest.approx(1, abs=0.01)
    assert find_winning_team(Scene.from_replay(record_team_match([0, 1] * 2, IDLE), 0)) is None


@pytest.mark.parametrize("teams", [[0, 0, 0, 1], [0, 1, 2] * 3, [*range(8)] * 5])
def test_replay_of_any_teams_reaches_result_and_accepts_human_control(open_window, working_directory, teams):
    save_replay(record_team_match(teams), working_directory / "teams.replay")
    user = open_window(None, playlists.make_replay_playlist(load_replay(working_directory / "teams.replay")))
    expected_colors = [TEAM_COLORS[team][1] for team in teams]
    assert [user.playback.scene.get_color(index) for index in range(len(teams))] == expected_colors
    user.wait_until(lambda: user.playback.is_result_visible, seconds=1)
    user.playback.seek_to(0)
    user.press_key("tab")
    user.press_key("return")
    user.wait_until(lambda: user.playback.player_match)
    assert user.playback.replay.teams == tuple(teams)


def test_human_calls_allies_and_match_continues_after_their_death(open_window):
    outcomes = []
    create_matchup = partial(Matchup, Opponent([IDLE]), [load_brain("hunter")] * 3)
    user = open_window(
        None, playlists.make_player_playlist(create_matchup, maps.load("open"), 1, TEAM_SETTINGS, outcomes)
    )
    assert [team.title for team in get_teams(user.playback.replay)] == ["Red: hunter", "Blue: idle"]
    user.start_match()
    user.press_key("z")
    user.run_frames(8)
    assert list(get_call_ripple_ages(user.playback.scene)) == [0]
    match = user.playback.player_match
    match.battle.world.tanks["life"][0] = 1
    user.run_frames(8)
    assert (match.is_player_active, match.battle.is_over) == (False, False)
    user.wait_until(lambda: outcomes, seconds=0.5)
    assert outcomes == [1]


def test_large_battle_plays_without_run(open_window):
    user = open_window(None, playlists.make_replay_playlist(replace(record_team_match([0, 1]), teams=())))
    user.click_button("32 v 32")
    user.wait_for_caption("masters")
    assert [len(team.player_indices) for team in get_teams(user.playback.replay)] == [32, 32]
    user.press_key("n")
    user.wait_for_caption("Replay")


def test_every_tab_and_playlist_works_after_switching_to_teams_and_back(user):
    for preset_key, team_member_count in ("0", 8), ("1", 0):
        user.press_command_key(preset_key)
        for key, caption in ("v", "is early"), ("end", ""), ("f2", "army"):
            user.press_key(key)
            user.wait_for_caption(caption)
            assert len(user.playback.replay.teams) == (64 if key == "f2" else team_member_count)
            for tab in user.controllers.view.tabs:
                user.click_button(tab)
        user.controllers.review.show_comparison(user.run_model.changes[-1])
        user.wait_for_caption("from before")
        assert len(user.playback.replay.teams) == team_member_count
        user.press_key("tab")
        user.press_key("p")
        user.wait_for_caption("A duel")
        user.playback.skip_item()
        user.wait_for_caption("from before")
        user.controllers.view.select_tank(None)
        user.press_key("t")
        user.wait_for_caption("Clueless")
