"""Ray casts through `Walls`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import maps
from arena import Walls
from tests.bsp.reference import compute_first_hits


@given(st.integers(0, 2**32), st.integers(1, 150), st.sampled_from([1, 3, 12]))
def test_collinear_crossing_touching_and_duplicate_walls_agree_with_shapely(seed, count, max_length):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 13, (count, 2))  # a small lattice makes degenerate cases common
    segments = np.hstack([starts, starts + rng.integers(-max_length, max_length + 1, (count, 2))])
    rays = rng.integers(-1, 14, (150, 4))
    np.testing.assert_allclose(Walls(segments).first_hit(rays), compute_first_hits(segments, rays), atol=1e-9)


def test_ray_through_shared_vertex_of_short_walls_is_blocked():
    angles = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    vertices = 400 + np.column_stack([np.cos(angles), np.sin(angles)]) / 2
    walls = Walls(np.hstack([vertices, np.roll(vertices, 1, axis=0)]))
    rays = np.hstack([np.full_like(vertices, 400), 400 + 2 * (vertices - 400)])
    np.testing.assert_allclose(walls.first_hit(rays), 0.5, atol=1e-9)
    assert len(walls.tree.nodes) > 100


def test_ray_is_clear_without_walls():
    assert Walls([]).first_hit([[0, 0, 1, 1]]).tolist() == [np.inf]


@pytest.mark.parametrize(
    ("segments", "actual"),
    [
        ([[0, 0, 1]], r"shape \(1, 3\)"),
        ([1, 2, 3, 4], r"shape \(4,\)"),
        (None, r"shape \(\)"),
        ([[0, 0, 1, np.nan]], "the value nan"),
        ([[0, 0, np.inf, 1]], "the value inf"),
        ([[0, -2e7, 1, 1]], r"the value -2e\+07"),
        ([[0, 0, 1, 1], [0, 0]], r"\[\[0, 0, 1, 1\], \[0, 0\]\]"),
        ([[0, 0, 1, 10**400]], r"\[\[0, 0, 1, 100"),
        ("pillars", "'pillars'"),
        ({"x": 1}, "{'x': 1}"),
    ],
)
def test_invalid_segments_or_rays_raise_input_error(segments, actual):
    for name, function in ("segments", Walls), ("rays", Walls([]).first_hit):
        with pytest.raises(maps.InputError, match=rf"^{name} must be an \(n, 4\) array of finite.*, got {actual}"):
            function(segments)


def test_too_many_segments_raise_input_error(monkeypatch):
    monkeypatch.setattr("arena.bsp.queries.MAX_SEGMENTS", 2)
    with pytest.raises(maps.InputError, match="at most 2 rows, got 3"):
        Walls(np.zeros((3, 4)))
