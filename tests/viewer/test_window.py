"""The window's event loop, driven by posted keyboard and mouse events."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pygame
import pytest

import arena
import maps
from arena.adaptation.ladder import Matchup, Opponent
from arena.evolution.recording import record_generation_match
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from arena.storage.replay_file import load_replay
from arena.storage.run_reader import RunReader
from arena.viewer import playlists
from arena.viewer.default_playlists import make_intro_playlist
from arena.viewer.overlays import describe_offspring
from arena.viewer.panels.settings import get_setting_page
from arena.viewer.run_model import StoredRun
from arena.viewer.view import TABS
from arena.viewer.window import Window, compute_default_size
from tests.scenes import IDLE, run_small_evolution
from tests.viewer.user import make_live_run


def test_viewed_run_has_same_checksum_as_headless_run(working_directory):
    run = make_live_run(working_directory / "my.run", "population=16", generations=40)
    Window(run, make_intro_playlist(run)).run()
    expected = arena.Evolution(run.latest.settings, seed=2).run(40).checksum
    assert RunReader(run.path).read_generation().checksum == expected


def test_intro_reaches_latest_generation_within_45_seconds_without_input(open_window, working_directory):
    user = open_window(make_live_run(working_directory / "my.run"))
    items = []
    elapsed_seconds = 0.0
    user.wait_until(lambda: user.run_model.latest.number > 200, seconds=0)
    while user.playback.item.caption != "Today's best":
        if user.playback.item not in items:
            items.append(user.playback.item)
        user.run_frames(1, 0.25)
        user.wait_until(lambda: not user.playback.is_loading, seconds=0)
        elapsed_seconds += 0.25
    assert [item.caption.split()[0] for item in items[:4]] == ["Clueless:", "The", "Learning", "Learning"]
    generation_numbers = [item.generation_number for item in items if item.camera_target is None]
    assert generation_numbers == sorted(set(generation_numbers))
    assert elapsed_seconds < 45


def test_pause_step_and_speed_control_playback_and_result_dialog_follows(user):
    user.press_key("space")
    user.playback.seek_to(10)
    user.run_frames(5)
    user.press_key(".")
    user.click_button("Step")
    user.press_key(",")
    assert user.playback.time == 11
    user.click_button("Play")
    user.press_key("=")
    user.run_frames(30)
    assert user.playback.time == pytest.approx(41)
    user.playback.seek_to(10**6)
    before = user.capture_arena()
    user.wait_until(lambda: user.playback.is_result_visible)
    assert (user.capture_arena() != before).any(axis=2).mean() > 0.15


def test_timeline_selects_checkpoints_comparison_and_latest_generation(user):
    footer = user.window.canvas.layout.footer
    user.click_at((footer.x + 300, footer.y + 60))
    user.wait_for_caption("Looking back")
    user.press_key("]")
    user.wait_until(lambda: user.playback.item.generation_number == 1)
    user.click_button("Early v late")
    user.wait_for_caption("early")
    assert user.playback.replay.names[:2] == ("Gen 1", f"Gen {user.run_model.latest.number:,}")
    user.click_button("Newest")
    user.wait_until(lambda: user.playback.item.generation_number == user.run_model.latest.number)


def test_original_preset_evolves_in_lockstep_until_maximum_speed(open_window, working_directory):
    user = open_window(make_live_run(working_directory / "my.run", variant="original"))
    for expected in range(3):
        user.wait_for_caption("Live")
        assert (user.playback.item.generation_number, user.run_model.latest.number) == (expected, expected)
        user.press_key("n")
    for _ in range(6):
        user.press_key("=")
    user.wait_until(lambda: user.run_model.latest.number > user.playback.item.generation_number + 50)


@pytest.mark.parametrize("size", [(1366, 768), (3840, 2160), (700, 900)])
def test_clicks_hit_targets_and_settings_fit_panel_at_any_size(user, size):
    view = user.controllers.view
    user.press_key("space")
    user.window.os_window.size = size
    user.run_frames(2)
    user.click_at(user.to_pixel(user.playback.scene.position[3]))
    assert (view.selected_index, view.active_tab) == (3, "Tank")
    for tab in TABS:
        user.click_button(tab)
        assert view.active_tab == tab
    user.click_button("Settings")
    for page in set(map(get_setting_page, list_settings())):
        user.click_button(f"page={page}")
        canvas = user.window.canvas
        rects = [region.rect for region in canvas.hit_regions]
        panel_rects = rects[rects.index(canvas.button_rects[TABS[-1]]) + 1 :]  # the panel is drawn after its tabs
        assert panel_rects and all(map(canvas.layout.side_panel.contains, panel_rects))


def test_zoom_pan_follow_and_overlay_keys_change_viewport(user):
    viewport = user.window.viewport
    user.press_key("space")
    map_camera = viewport.camera
    pixel = user.to_pixel((200, 200))
    user.post_event(pygame.MOUSEMOTION, pos=tuple(pixel))
    user.post_event(pygame.MOUSEWHEEL, y=3)
    assert viewport.camera.zoom > 1.9 * map_camera.zoom
    assert user.to_pixel((200, 200)) == pytest.approx(pixel)
    user.drag_mouse(pixel, pixel + 50)
    assert user.to_pixel((200, 200)) == pytest.approx(pixel + 50)
    user.press_key("f")
    assert user.to_pixel(user.playback.scene.position[0]) == pytest.approx(viewport.rect.center, abs=1)
    user.press_key("home")
    assert viewport.camera == map_camera
    for key in "oib":
        before = user.capture_arena()
        user.press_key(key)
        assert (user.capture_arena() != before).any()


def test_settings_and_presets_apply_to_live_run_and_keep_population(user):
    genes = user.run_model.latest.population.flatten_genes()
    user.click_button("Settings")
    user.click_button("radar=turret")
    user.press_key("j")
    user.wait_until(lambda: user.playback.replay.settings.alarm)
    assert user.playback.replay.settings.radar == "turret"
    assert np.array_equal(user.run_model.latest.population.flatten_genes(), genes)
    user.click_button("page=Energy")
    slider = user.window.canvas.slider_rects["shot_cost"]
    user.click_at((slider.x + 40, slider.centery))
    user.wait_until(lambda: user.playback.replay.settings.shot_cost < 5)
    for key in "Variants", "energy", "map=maze":
        user.click_button(key)
    user.wait_until(lambda: user.playback.replay.game_map.name == "maze")
    assert user.playback.replay.settings == resolve_settings("energy")
    assert not user.run_model.latest.is_random
    user.press_key("r")
    user.wait_until(lambda: user.run_model.latest.is_random)


def test_map_too_small_for_match_is_rejected_with_toast(user):
    user.controllers.run.set_map(maps.Map(width=50, height=50))
    user.wait_until(lambda: "has room for" in user.controllers.toasts.current_message)
    assert user.controllers.run.game_map.name == "outpost"


def test_wall_editor_draws_moves_deletes_undoes_and_saves(user, working_directory):
    def get_added_walls():
        user.wait_until(lambda: user.playback.replay.game_map == user.controllers.run.game_map)
        return user.playback.replay.game_map.walls[len(maps.load().walls) :]

    user.click_button("Draw walls")
    user.drag_mouse(user.to_pixel((300, 50)), user.to_pixel((400, 50)))
    assert get_added_walls() == (((300, 50), (400, 50)),)
    user.drag_mouse(user.to_pixel((350, 50)), user.to_pixel((350, 80)))
    user.drag_mouse(user.to_pixel((400, 80)), user.to_pixel((420, 100)))
    assert get_added_walls() == (((300, 80), (420, 100)),)
    user.click_at(user.to_pixel((360, 90)), button=pygame.BUTTON_RIGHT)
    assert get_added_walls() == ()
    user.press_key("z", pygame.KMOD_CTRL)
    user.press_key("s", pygame.KMOD_CTRL)
    saved_map = maps.load(working_directory / "data/maps/map.toml")
    assert saved_map.walls[-1:] == get_added_walls() == (((300, 80), (420, 100)),)


def test_brains_replays_and_screenshots_are_saved_without_overwriting(user, working_directory):
    user.press_key("space")
    user.press_key("tab")
    user.click_button("Save brain")
    user.press_key("b", pygame.KMOD_CTRL)
    user.press_key("r", pygame.KMOD_CTRL)
    user.press_key("f12")
    for name in "brain.toml", "brain-2.toml":
        assert arena.load_brain(working_directory / "data/brains" / name) == user.playback.replay.genomes.get_brain(0)
    assert len(load_replay(working_directory / "data/replays/replay.replay").frames) == len(user.playback.replay.frames)
    assert pygame.image.load(working_directory / "data/screenshots/screenshot.png").size == (1280, 800)


def test_replay_seeks_with_scrubber_and_rejects_run_commands(open_window):
    user = open_window(None, playlists.make_replay_playlist(arena.battle(["hunter"] * 4, record=True).to_replay()))
    user.press_key("space")
    scrubber = user.window.canvas.slider_rects["time"]
    user.drag_mouse(scrubber.midleft + pygame.Vector2(10, 0), scrubber.center)
    assert user.playback.time == pytest.approx(user.playback.last_tick / 2)
    user.press_key("r")
    assert "not a run" in user.controllers.toasts.current_message


def test_stored_run_rejects_changes_and_file_is_unmodified(open_window, thinktank, working_directory):
    thinktank.get_json("evolve --out my.run --generations 9 --set population=16")
    before = (working_directory / "my.run").read_bytes()
    user = open_window(StoredRun(working_directory / "my.run"))
    user.press_key("3")
    assert "--resume" in user.controllers.toasts.current_message
    assert (working_directory / "my.run").read_bytes() == before


def test_clicks_hit_targets_on_high_dpi_display(user, monkeypatch):
    surface = pygame.Surface((2560, 1600))
    high_dpi_window = SimpleNamespace(size=(1280, 800), get_surface=lambda: surface, flip=lambda: None)
    with monkeypatch.context() as patch:
        patch.setattr(user.window, "os_window", high_dpi_window)
        user.run_frames(2)
        for key in "Variants", "map=open":
            user.click_at(user.window.canvas.button_rects[key].center)  # at this size, one unit is one point
    assert user.controllers.run.game_map.name == "open"


def test_human_drives_aims_and_fires_while_other_keys_are_ignored(open_window):
    outcomes = []
    create_matchup = partial(Matchup, Opponent([IDLE]))
    playlist = playlists.make_player_playlist(create_matchup, maps.load("open"), 1, arena.Settings(life=5), outcomes)
    user = open_window(None, playlist)
    user.run_frames(9)
    assert (user.playback.is_paused, user.playback.time) == (True, 0)
    user.start_match()
    user.hold_key("w")
    user.press_key("q")
    user.run_frames(20)
    user.post_key(pygame.KEYUP, "w")
    start, end = user.playback.replay.frames.position[[0, -1], 0]
    assert not user.controllers.is_closing
    assert np.hypot(*(end - start)) > 20
    user.post_event(pygame.MOUSEMOTION, pos=tuple(user.to_pixel(user.playback.scene.position[1])))
    user.run_frames(100)
    for _ in range(12):
        user.click_at(user.to_pixel(user.playback.scene.position[1]))
        user.run_frames(3, 0.1)
    user.wait_until(lambda: outcomes, seconds=0.1)
    assert outcomes == [1]
    user.wait_until(lambda: user.controllers.match_machine.phase == "result", seconds=0.1)
    user.press_key("return")
    user.wait_until(lambda: user.playback.replay.title == f"Match 2 against {IDLE.name}", seconds=0.1)
    assert user.playback.item.caption == "Won 1, drawn 0, lost 0"


def test_enter_takes_control_of_selected_tank_and_p_starts_duel(user):
    user.press_key("space")
    user.playback.seek_to(60)
    user.press_key("tab")
    user.press_key("tab")
    scene = user.playback.scene
    user.press_key("return")
    user.wait_for_caption("You have the controls")
    assert (user.controllers.view.selected_index, user.playback.replay.names[1]) == (1, "You")
    assert np.array_equal(user.playback.scene.position, scene.position)
    assert np.array_equal(user.playback.scene.aim, scene.aim)
    user.press_key("n")
    user.wait_until(lambda: not user.playback.player_match)
    selected_brain = user.playback.replay.genomes.get_brain(1)
    user.press_key("p")
    user.wait_for_caption("A duel")
    assert (user.playback.replay.names[0], user.playback.replay.genomes.get_brain(1)) == ("You", selected_brain)


def test_style_examples_and_league_preset_each_open_with_one_input(user):
    user.click_button("The cast")
    user.wait_for_caption("Side by side")
    assert user.playback.replay.names[:3] == ("sniper", "brawler", "roamer")
    user.press_key("7")
    user.wait_until(lambda: user.run_model.latest.settings == resolve_settings("showman"))
    user.run_frames()
    assert user.controllers.view.active_tab == "League"


def test_undo_reverts_presets_and_restart_and_checkpoint_can_be_restored(user):
    run = user.run_model
    original = run.latest
    for key in "21r8":
        user.press_command_key(key)
    for _ in range(4):
        user.press_key("u")
    user.wait_until(lambda: run.completed_commands == 8)
    user.run_frames()  # the window switches to the latest generation after each command
    assert run.latest.number == original.number + 8
    assert (run.latest.checksum, user.controllers.run.settings) == (original.checksum, original.settings)
    user.controllers.navigator.show_generation(run.checkpoints[3])
    user.wait_for_caption("Looking back")
    user.click_button("Carry on")
    user.wait_until(lambda: run.latest.checksum == run.checkpoints[3].checksum)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, 2), ({"selection": "rank"}, None), ({"rounds": 2}, None), ({"replacement": "steady"}, None)],
)
def test_offspring_count_is_given_only_if_one_match_determines_it(changes, expected):
    assert describe_offspring(record_generation_match(run_small_evolution(0, **changes)), is_best=True)[1] == expected


@pytest.mark.parametrize(
    ("screen_size", "expected"), [((1280, 800), (1152, 720)), ((1920, 1080), (1280, 800)), ((3840, 2160), (2419, 1512))]
)
def test_default_size_leaves_space_for_title_bar(screen_size, expected, monkeypatch):
    monkeypatch.setattr(pygame.display, "get_desktop_sizes", lambda: [screen_size])
    assert compute_default_size() == expected
