"""Whole scenes, and the effects in them."""

from dataclasses import replace

import numpy as np
import pygame

import arena
from arena.matches.replay import Frames
from arena.rendering.effects import draw_decals
from arena.rendering.renderer import RenderOptions, draw_frame, draw_scene, render_frame
from arena.rendering.scene import Camera, Scene
from arena.rendering.tanks import compute_recoil_offsets, render_hull, render_turret
from arena.rendering.text import render_text
from arena.support.palette import BACKGROUND, WALL, WHITE
from tests.rendering.helpers import IDENTITY_CAMERA, record_tanks
from tests.scenes import IDLE, ONE_SHOT


def test_recoil_decays_to_zero_after_a_shot():
    replay = record_tanks(30, (ONE_SHOT, 100, 300, 0), (IDLE, 400, 300, 0))
    shot_tick = int(replay.frames.shots["tick"][0])
    offsets = [compute_recoil_offsets(Scene.from_replay(replay, shot_tick + delay)) for delay in (0, 4, 12)]
    assert offsets[0][0] > offsets[1][0] > 0
    assert not offsets[2]


def test_decals_appear_after_their_event_and_persist():
    replay = record_tanks(200, (ONE_SHOT, 100, 300, 0), (IDLE, 400, 300, 0), (IDLE, 600, 100, 0))
    poses = replay.frames.poses.copy()
    poses["alive"][60:, 2] = False
    replay = replace(replay, frames=Frames(poses, replay.frames.shots))

    def detect_scorch_and_wreck(time):
        surface = pygame.Surface(IDENTITY_CAMERA.size)
        surface.fill(WHITE)
        draw_decals(surface, IDENTITY_CAMERA, Scene.from_replay(replay, time))
        return [surface.get_at(point)[:3] != WHITE for point in [(380, 300), (600, 100)]]

    assert [detect_scorch_and_wreck(time) for time in (199, 5, 50)] == [[True, True], [False, False], [True, False]]


def test_walls_are_drawn_over_scorch_marks():
    replay = record_tanks(120, (ONE_SHOT, 700, 300, 0), (IDLE, 100, 100, 0))
    surface = pygame.Surface(IDENTITY_CAMERA.size)
    draw_scene(surface, IDENTITY_CAMERA, Scene.from_replay(replay, 119))
    assert surface.get_at((798, 300))[:3] == WALL
    assert sum(surface.get_at((793, 300))[:3]) < 0.8 * sum(surface.get_at((793, 330))[:3])


def test_gradual_zoom_causes_no_sprite_or_text_cache_misses():
    scene = Scene.from_replay(record_tanks(2, (IDLE, 380, 300, 0), (IDLE, 440, 300, 0)), 0)
    surface = pygame.Surface(IDENTITY_CAMERA.size)
    miss_counts = set()
    for zoom in np.linspace(1, 2.1, 12).tolist():
        draw_scene(surface, replace(IDENTITY_CAMERA, zoom=zoom), scene)
        miss_counts.add(sum(function.cache_info().misses for function in (render_hull, render_turret, render_text)))
    assert len(miss_counts) == 1


def test_view_outside_the_map_is_empty():
    scene = Scene.from_replay(record_tanks(2, (IDLE, 80, 80, 0), (IDLE, 400, 80, 0)), 0)
    surface = pygame.Surface((80, 60))
    draw_scene(surface, Camera(surface.size, -2000, 300, 1), scene)
    assert (pygame.surfarray.array3d(surface) == BACKGROUND).all()


def test_cached_wall_layer_matches_directly_drawn_walls():
    replay = arena.battle(["hunter", "rusher"], record=True).to_replay()
    surface = pygame.Surface((400, 300), depth=32)
    draw_frame(surface, replay, 90, RenderOptions(static_camera=True))
    cached, direct = map(pygame.surfarray.array3d, (surface, render_frame(replay, 90, 400)))
    assert abs(cached.astype(int) - direct).max() <= 4
