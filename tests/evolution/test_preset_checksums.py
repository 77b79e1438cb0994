"""Each preset, with no setting overridden, evolves a pinned population from a fixed seed."""

import pytest

import arena
from arena.settings.variants import INSTANT_MOTORS, VARIANTS

#: {preset: (generation count, checksum)}. The original's five presets are as in version 0.2.0 (commit 33d2214).
#: The leagues run fewer generations because each has more matches.
EXPECTED_CHECKSUMS = {
    "survival": (8, "2c184158245101f3"),
    "original": (8, "4befabbd0ffdf9f6"),
    "energy": (8, "0c48ab8ab86ad61e"),
    "hit-ratio": (8, "13559f87364540be"),
    "hit-rating": (8, "b87cdb25748be0ce"),
    "second-attempt": (8, "128fc13bab227d6c"),
    "showman": (2, "3ea127d724c16d9d"),
    "trees": (2, "9c3eb495dd12db87"),
    "ecology": (8, "c7aa19fcb1297b6d"),
    "teams": (2, "4aa9e63011d7bf6a"),
}


@pytest.mark.parametrize("preset", VARIANTS)
def test_preset_evolves_the_pinned_population(preset):
    generation_count, expected_checksum = EXPECTED_CHECKSUMS[preset]
    assert arena.Evolution(arena.variant(preset), seed=5).run(generation_count).checksum == expected_checksum


@pytest.mark.parametrize(("preset", "expected"), [("survival", "3f934205a50e4e9f"), ("ecology", "db1d6c87afab60f1")])
def test_preset_with_instant_motors_evolves_the_population_of_version_0_2(preset, expected):
    assert arena.Evolution(arena.variant(preset, **INSTANT_MOTORS), seed=5).run(8).checksum == expected
