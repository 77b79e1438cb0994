"""The Matplotlib helpers."""

import io

import numpy as np
import pytest
from PIL import Image

from arena.reports import plotting


@pytest.mark.parametrize("values", [[1], [np.nan, 1, np.nan]])
@pytest.mark.parametrize("stacked", [False, True])
def test_isolated_point_is_visible(values, stacked):
    with plotting.create_figure_grid(1, 1, (1, 1)) as grid:
        if stacked:
            plotting.draw_stacked_areas(grid.axes[0], range(len(values)), [values], ["#ff0000"])
        else:
            grid.axes[0].plot(values, color="#ff0000")
    assert (np.asarray(Image.open(io.BytesIO(grid.png)))[..., :3] == (255, 0, 0)).all(axis=-1).any()
