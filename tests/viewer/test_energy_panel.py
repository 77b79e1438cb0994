"""The display of energy: in the Energy tab, in the arena and in a report."""

import numpy as np
import pygame

from arena.evolution import Evolution
from arena.evolution.recording import record_generation_match
from arena.rendering.effects import draw_energy_transfers
from arena.rendering.hud import _draw_life_change
from arena.rendering.scene import Camera, Scene
from arena.reports.run_report import plot_energy_charts
from arena.settings import resolve_settings
from arena.support.palette import ENERGY_COLORS
from arena.viewer.panels.energy import round_ledger_to_tenths
from arena.world.constants import LIFE_PER_SECOND
from tests.scenes import IDLE, ONE_SHOT, run_scene
from tests.viewer.user import make_live_run


def has_energy_color(user, name):
    """Return whether any pixel of the side panel has the color of the ledger entry `name`."""
    canvas = user.window.canvas
    pixels = pygame.surfarray.array3d(canvas.surface.subsurface(canvas.to_pixel_rect(canvas.layout.side_panel)))
    return (pixels == ENERGY_COLORS[name]).all(axis=2).any()


def find_transfer_xs(economy, ticks_after_hit):
    """Return the x of each pixel of the transfer effect, after a tank at x=600 hits one at x=200."""
    replay = run_scene(90, (IDLE, 200, 300, 0), (ONE_SHOT, 600, 300, 180), economy=economy).to_replay()
    scene = Scene.from_replay(replay, replay.hits["end_tick"][0] + ticks_after_hit)
    surface = pygame.Surface((800, 600))
    draw_energy_transfers(surface, Camera(surface.size, 400, 300, 1), scene)
    return np.nonzero(pygame.surfarray.array3d(surface).any(axis=2))[0]


def test_energy_tab_shows_free_energy_and_ledger_of_selected_tank(open_window, working_directory):
    user = open_window(make_live_run(working_directory / "my.run", "population=16", variant="ecology"))
    view = user.controllers.view
    user.wait_until(lambda: user.run_model.latest.number > 8)
    user.press_key("e")
    user.press_key("space")
    user.click_button("Energy")
    assert has_energy_color(user, "pool") and not has_energy_color(user, "wounds")
    user.click_at(user.to_pixel(user.playback.scene.position[0]))
    assert (view.active_tab, view.selected_index) == ("Energy", 0)
    assert has_energy_color(user, "wounds")
    user.click_button("Settings")
    assert {"shot_cost", "hit_debit"} < set(user.window.canvas.slider_rects)
    view.open_tab("Energy")
    user.press_key("g")
    user.wait_until(lambda: user.playback.replay.settings.economy == "time")
    assert view.active_tab == "Energy"
    titles = []
    assert len(plot_energy_charts(user.run_model.statistics, lambda _, title: titles.append(title))) == 2
    assert {"Microphone", "Turret radar"} < set(titles)


def test_world_without_costs_has_no_energy_tab_or_charts(user):
    assert "Energy" not in user.controllers.view.tabs
    assert plot_energy_charts(user.run_model.statistics, print) == {}


def test_transfer_effect_moves_from_target_to_attacker_only_in_energy_economy():
    early, middle, late = (find_transfer_xs("energy", ticks).mean() for ticks in (6, 14, 24))
    assert 200 < early < middle < late < 600
    for economy, ticks in ("energy", -1), ("energy", 40), ("time", 14):
        assert not len(find_transfer_xs(economy, ticks))


def test_rounded_ledger_entries_sum_to_rounded_balance():
    costs = dict.fromkeys("abcde", round(0.04 * LIFE_PER_SECOND))
    initial, income, costs = round_ledger_to_tenths(LIFE_PER_SECOND, {"hits": 0}, costs)
    assert (initial, income, list(costs.values())) == (10, {"hits": 0}, [0, 1, 0, 1, 0])


def test_respawned_tank_does_not_inherit_hits_of_its_player_index():
    generation = Evolution(resolve_settings("ecology").with_changes(population=32), seed=2, threads=1).run(48)
    replay = record_generation_match(generation)
    scene = Scene.from_replay(replay, len(replay.frames))
    assert 0 < scene.count_hits().sum() < len(replay.hits)
    assert scene.count_hits().tolist() == replay.stats["hits"][scene.poses["entity_id"]].tolist()


def test_life_change_labels_stay_inside_map_without_overlap():
    scene = Scene.from_replay(run_scene(2, (IDLE, 20, 20, 0), (IDLE, 50, 20, 0)).to_replay(), 0)
    surface = pygame.Surface((800, 600))
    camera = Camera.fit_map(scene.replay.game_map, surface.size)
    rects = []
    for player_index, seconds in (0, 15), (0, -15), (1, 15):
        center = camera.project_point(*scene.position[player_index])
        rects.append(_draw_life_change(surface, camera, center, seconds, 0.5, rects))
    assert [len(rect.collidelistall(rects)) for rect in rects] == [1, 1, 1]
    assert all(map(camera.get_map_rect(scene.replay.game_map).contains, rects))
