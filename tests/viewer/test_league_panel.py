"""A league in the window: niche colors, the style map, and the League tab's life cycle."""

import numpy as np
import pygame
import pytest

from arena.settings import resolve_settings
from arena.support.palette import get_niche_color
from arena.viewer.overlays import describe_style_constraint
from tests.viewer.user import make_live_run

NICHE_NAMES = [name for name, _ in resolve_settings("showman").styles]


@pytest.fixture
def user(open_window, working_directory):
    """The user of a window on a small league, which is paused after generation 3."""
    user = open_window(make_live_run(working_directory / "my.run", "population=64", variant="showman"))
    user.wait_until(lambda: user.run_model.latest.number > 3, seconds=0)
    user.press_key("e")
    user.wait_until(lambda: user.run_model.tank_tick_rate == 0, seconds=0)
    return user


def wait_for_standings(user):
    """Return the League tab's snapshot, once it is of the latest generation."""
    task = user.window.side_panel.league_panel.standings_task
    user.wait_until(lambda: task.snapshot and task.snapshot.generation is user.run_model.latest)
    return task.snapshot


def test_niche_has_same_color_in_every_match(user):
    user.press_key("end")
    user.wait_for_caption("Today's best")  # skips the intro, whose champion belongs to no niche
    expected = {name: get_niche_color(index) for index, name in enumerate(NICHE_NAMES)}
    for _ in range(2):
        scene = user.playback.scene
        assert {scene.get_name(index): scene.get_color(index) for index in range(len(scene.poses))} == expected
        user.press_key("n")
        user.wait_until(lambda scene=scene: user.playback.replay is not scene.replay)
    assert len({get_niche_color(index) for index in range(32)}) == 32
    replay = user.playback.replay
    assert describe_style_constraint(replay, replay.names.index("sniper"))[0].startswith("Firing range: ")


def test_standings_list_every_niche_without_scrolling(user, drawn_texts):
    wait_for_standings(user)
    user.run_frames()
    assert len(NICHE_NAMES) == 12
    assert set(NICHE_NAMES) <= set(drawn_texts)


def test_click_on_style_map_shows_that_elite(user):
    view = user.controllers.view
    generation, standings = wait_for_standings(user)
    plot_rect = user.window.canvas.hit_regions[-1].rect
    image = pygame.surfarray.array3d(user.window.canvas.surface.subsurface(plot_rect))
    pixels = np.argwhere((image == get_niche_color(standings[-1].niche_index)).all(axis=2))  # the last is drawn on top
    densest_pixel = max(pixels, key=lambda pixel: (abs(pixels - pixel).max(axis=1) <= 4).sum())
    user.click_at(densest_pixel + plot_rect.topleft)
    user.wait_for_caption("Called up")
    name, rank = user.playback.item.caption.removeprefix("Called up: ").split(" no. ")
    elite = next(standing for standing in standings if standing.name == name).elites[int(rank) - 1]
    assert elite.style_map_position == pytest.approx(standings[-1].elites[0].style_map_position, abs=15)
    assert (view.active_tab, view.selected_index, user.playback.replay.names[0]) == ("Tank", 0, name)
    assert user.playback.replay.genomes.get_brain(0) == generation.population.get_brain(elite.genome_index)
    user.press_key("escape")
    assert view.active_tab == "League"


def test_intro_comparison_and_league_tab_follow_preset_changes(user):
    view = user.controllers.view
    league = user.run_model.latest
    user.click_button("Tour")
    user.wait_for_caption("Clueless")
    user.click_button("Early v late")
    user.wait_for_caption("early")
    assert user.playback.replay.names[:2] == ("Gen 0", f"Gen {league.number}")
    user.press_command_key("1")
    assert (view.active_tab, "League" in view.tabs) == ("Battle", False)
    user.press_command_key("7")
    wait_for_standings(user)
    assert view.active_tab == "League"
    user.press_command_key("1")
    user.click_button("Early v late")
    user.wait_for_caption("early")
    for _ in range(3):
        user.press_command_key("u")
    assert (view.active_tab, user.run_model.latest.checksum) == ("League", league.checksum)
