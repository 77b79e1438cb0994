"""Generation and mutation of radar cones. A cone is a field in degrees and a range in units, both whole numbers."""

from arena.brains.brain import (
    HALF_RADIANS_PER_DEGREE,
    MAX_CONE_AREA,
    MAX_CONE_FIELD,
    MAX_CONE_RANGE,
    MIN_CONE_FIELD,
    MIN_CONE_RANGE,
    GenomeHeader,
    compute_max_range,
)
from classifier.jit import RngState, inline
from classifier.jit.rng import random_float, random_int


@inline
def sample_cone(rng: RngState) -> tuple[float, float]:
    """Return the (field, range) of a random cone within the area cap, drawn from `rng`."""
    field = MIN_CONE_FIELD + random_int(rng, int(MAX_CONE_FIELD - MIN_CONE_FIELD) + 1)
    return field, MIN_CONE_RANGE + random_int(rng, int(min(MAX_CONE_RANGE, compute_max_range(field)) - MIN_CONE_RANGE))


@inline
def _perturb_value(rng: RngState, value: float, low: float, high: float) -> float:
    """Return `value` multiplied or divided by a factor of 1.1 to 1.5, rounded, and clamped to [`low`, `high`]."""
    factor = 1.1 + 0.4 * random_float(rng)
    return min(max(float(int((value * factor if random_int(rng, 2) else value / factor) + 0.5)), low), high)


@inline
def _mutate_cone(rng: RngState, is_capped: int, field: float, cone_range: float) -> tuple[float, float]:
    """Perturb `field` or `cone_range`, and return both. If `is_capped`, the other shrinks to fit the area cap."""
    if random_int(rng, 2):
        field = _perturb_value(rng, field, MIN_CONE_FIELD, MAX_CONE_FIELD)
        return field, min(cone_range, float(int(compute_max_range(field)))) if is_capped else cone_range
    cone_range = _perturb_value(rng, cone_range, MIN_CONE_RANGE, MAX_CONE_RANGE)
    max_field = float(int(MAX_CONE_AREA / (HALF_RADIANS_PER_DEGREE * cone_range**2)))
    return min(field, max_field) if is_capped else field, cone_range


@inline
def mutate_radar(rng: RngState, is_capped: int, header: GenomeHeader) -> None:
    """Mutate the chassis cone or the turret cone of `header`, keeping it within the area cap if `is_capped`."""
    if random_int(rng, 2):
        cone = _mutate_cone(rng, is_capped, header.chassis_field, header.chassis_range)
        header.chassis_field, header.chassis_range = cone
    else:
        header.turret_field, header.turret_range = _mutate_cone(
            rng, is_capped, header.turret_field, header.turret_range
        )
