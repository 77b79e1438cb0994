"""Life changes and label placement."""

import pygame
import pytest

from arena.rendering.hud import get_recent_life_changes, position_label
from arena.rendering.scene import Scene
from tests.rendering.helpers import record_tanks
from tests.scenes import IDLE, ONE_SHOT


def test_simultaneous_hits_are_summed_into_one_life_change():
    replay = record_tanks(40, (ONE_SHOT, 200, 300, 0), (IDLE, 400, 300, 0), (ONE_SHOT, 600, 300, 180))
    changes = get_recent_life_changes(Scene.from_replay(replay, replay.hits["end_tick"].max() + 2))
    assert changes.keys() == {(0, True), (1, False), (2, True)}
    assert changes[1, False][0] == -2 * replay.settings.hit_debit


@pytest.mark.parametrize("center", [(5, 5), (795, 595), (400, 590), (400, 300)])
def test_labels_stay_inside_the_view_and_do_not_overlap(center):
    view = pygame.Rect(0, 0, 800, 600)
    occupied = []
    for _ in range(2):
        occupied.append(position_label(pygame.Rect(0, 0, 70, 18), pygame.Vector2(center), 1, view, occupied))
    assert all(map(view.contains, occupied))
    assert not occupied[0].colliderect(occupied[1])
