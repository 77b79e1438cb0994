"""Recording the matches of a generation, for display."""

from arena.evolution.algorithms import get_algorithm
from arena.evolution.generation import Generation
from arena.matches.replay import Replay
from maps import InputError


def count_recordable_matches(generation: Generation) -> int:
    """Return the number of matches of `generation` that `record_generation_match` can record."""
    return get_algorithm(generation.settings).count_recordable_matches(generation)


def record_generation_match(generation: Generation, match_index: int = 0) -> Replay:
    """Return a replay of match `match_index` of `generation`. Raises InputError if there is no such match."""
    match_count = count_recordable_matches(generation)
    if not 0 <= match_index < match_count:
        raise InputError(f"arena must be 1 to {match_count} in generation {generation.number}, got {match_index + 1}")
    return get_algorithm(generation.settings).record_match(generation, match_index)
