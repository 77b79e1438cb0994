"""Niches: subpopulations that each have one of `settings.styles`. A genome's `lineage_id` is its niche's index."""

from dataclasses import replace

import numpy as np

from arena.brains.brain import HeaderArray
from arena.evolution.generation import Generation
from arena.matches.recording import record_match
from arena.matches.replay import Participant, Replay, Role
from arena.settings import Settings
from classifier.jit import IndexArray, IntArray
from maps import Map

_UNASSIGNED = -1  # a temporary niche index, between `remap_niches` and `assign_missing_niches`


def assign_niches(headers: HeaderArray, settings: Settings, previous: Settings | None = None) -> None:
    """Move `headers` from the niches of `previous` to those of `settings`, in place, leaving no niche empty."""
    remap_niches(headers, settings, previous)
    assign_missing_niches(headers, len(settings.styles))
    fill_empty_niches(headers, len(settings.styles))


def remap_niches(headers: HeaderArray, settings: Settings, previous: Settings | None) -> None:
    """Convert each niche index in `headers` from `previous.styles` to the style of the same name in `settings`.

    A genome becomes unassigned if its style was removed, or if `previous` has no niches.
    """
    index_by_name = {name: index for index, (name, _) in enumerate(settings.styles)}
    niches = np.full(len(headers), _UNASSIGNED)
    if previous and previous.has_niches:
        for previous_index, (name, _) in enumerate(previous.styles):
            niches[headers["lineage_id"] == previous_index] = index_by_name.get(name, _UNASSIGNED)
    headers["lineage_id"] = niches


def assign_missing_niches(headers: HeaderArray, niche_count: int) -> None:
    """Put each unassigned genome of `headers`, in index order, in the smallest of `niche_count` niches."""
    niches = headers["lineage_id"]
    sizes = np.bincount(niches[niches != _UNASSIGNED], minlength=niche_count)
    for index in np.flatnonzero(niches == _UNASSIGNED):
        niches[index] = smallest = sizes.argmin()
        sizes[smallest] += 1


def fill_empty_niches(headers: HeaderArray, niche_count: int) -> None:
    """Give each empty one of `niche_count` niches an equal share of `headers`, from the niches that exceed that share.

    The genomes that move are evenly spaced by index, so that they are spread over the islands.
    """
    niches = headers["lineage_id"]
    empty_niches = np.setdiff1d(np.arange(niche_count), niches)
    if not len(empty_niches):
        return
    target_size = len(headers) // niche_count
    surplus = []
    for niche in np.unique(niches):
        members = np.flatnonzero(niches == niche)
        # One position more than the surplus, because the niche always keeps its first member.
        positions = np.linspace(0, len(members) - 1, max(len(members) - target_size, 0) + 1).round().astype(int)
        surplus.append(members[positions[1:]])
    moved = np.sort(np.concatenate(surplus)[: target_size * len(empty_niches)])
    niches[moved] = np.resize(empty_niches, len(moved))


def rank_within_niches(niches: IndexArray, ranking: IndexArray) -> IntArray:
    """Return, for each genome, how many genomes with the same value in `niches` precede it in `ranking`."""
    grouped = ranking[np.argsort(niches[ranking], kind="stable")]
    ranks = np.empty(len(ranking), int)
    # A rank is the position in `grouped` minus the position at which that niche starts.
    ranks[grouped] = np.arange(len(ranking)) - np.searchsorted(niches[grouped], niches[grouped])
    return ranks


def interleave_niches(niches: IndexArray, ranking: IndexArray) -> IndexArray:
    """Return `ranking` in round-robin order over `niches`: every niche's first genome, then every second, and so on."""
    return np.lexsort([niches, rank_within_niches(niches, ranking)])


def select_elites(headers: HeaderArray, count: int) -> IndexArray:
    """Return the indices of the `count` fittest per niche of `headers`, interleaved. Unevaluated ones rank last."""
    niches = headers["lineage_id"]
    ranking = np.lexsort([-headers["fitness_estimate"], headers["sample_weight"] == 0])
    interleaved = interleave_niches(niches, ranking)
    return interleaved[rank_within_niches(niches, ranking)[interleaved] < count]


def get_league_participant(generation: Generation, genome_index: int) -> Participant:
    """Return the genome at `genome_index` of `generation`, with the name and color of its niche."""
    niche_index = int(generation.population.headers["lineage_id"][genome_index])
    brain = generation.population.get_brain(genome_index, generation.settings.styles[niche_index][0])
    return Participant(brain, color=niche_index, role=Role.NICHE_MEMBER)


def record_league_match(generation: Generation, genome_indices: IndexArray, game_map: Map, seed: int) -> Replay:
    """Record a match with one side for each of `genome_indices` of `generation`. The replay keeps their pedigrees."""
    genome_indices = np.tile(genome_indices, generation.settings.team_size)
    participants = [get_league_participant(generation, index) for index in genome_indices]
    replay = record_match(participants, game_map, seed, generation.settings, f"Generation {generation.number:,}")
    genomes = generation.population.take_rows(genome_indices)
    return replace(replay, genomes=genomes, parents=generation.parents.take_rows(genomes.headers["parent_index"]))
