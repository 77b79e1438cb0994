"""A map's BSP tree is bit-identical on every processor."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import maps
from arena import Walls
from tests.maps import generated

CHECKSUM = "01ff5328e282c896"


def compute_tree_checksum():
    Path("rooms.map").write_text(generated.format_moving_ai(generated.make_walled_cells(64, 64)))
    Path("round.toml").write_text(generated.format_round_pillars(300))
    digest = hashlib.sha256()
    for name in "curves", "rooms.map", "round.toml":
        tree = Walls(maps.load(name).segments).tree
        for *split, first_block, end_block in tree.nodes.tolist():
            walls = tree.wall_blocks[first_block:end_block].transpose(0, 2, 1).reshape(-1, 4)
            digest.update(repr((split, walls[~np.isnan(walls[:, 0])].tolist())).encode())  # the block width varies
    return digest.hexdigest()[:16]


def test_trees_match_pinned_checksum():
    assert compute_tree_checksum() == CHECKSUM


def test_checksum_is_unchanged_without_fma_or_wide_simd():
    optional_features = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    baseline_cpu = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": " ".join(optional_features)}
    script = f"from {__name__} import compute_tree_checksum; print(compute_tree_checksum())"
    environment = os.environ | baseline_cpu | {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.stdout.strip() == CHECKSUM, process.stderr
