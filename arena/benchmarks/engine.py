"""In-process benchmarks: BSP raycasts, the scaling of the engine and of evolution, and the RL environments."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from arena.benchmarks import baselines
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable, check_same_results, measure_min_ns
from arena.brains import Brain, GenomeBatch
from arena.bsp import Walls
from arena.evolution import Generation
from arena.evolution.epochs import advance_to_generation
from arena.evolution.phases import apply_settings_change, initialize_population
from arena.matches import battle, duel
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule
from arena.settings import VARIANTS, Settings, resolve_settings
from maps import Map

_UNIT = "ns a tank-tick"
_BATCH_TANK_COUNT = 256  # tanks in one timed call
_PILLAR_CENTERS = ((200, 150), (600, 150), (400, 300), (200, 450), (600, 450))
EIGHT_AGENTS_ROW = "parallel_env, 8 agents"
_ENV_COUNT = 1024
_STEP_COUNT = 100
_WARMUP_STEP_COUNT = 600  # untimed, so that the episodes are out of phase


def generate_pillar_map(segment_count: int, column_count: int = 1, row_count: int = 1) -> Map:
    """Return a map of `column_count` × `row_count` tiles, each with five pillars of `segment_count` sides in total."""
    angles = np.linspace(0, math.tau, segment_count // len(_PILLAR_CENTERS), endpoint=False)
    ring = 40 * np.column_stack([np.cos(angles), np.sin(angles)])
    centers = [
        (x + 800 * column, y + 600 * row)
        for column, row in np.ndindex(column_count, row_count)
        for x, y in _PILLAR_CENTERS
    ]
    solids = tuple((ring + center).round(4).tolist() for center in centers)
    return Map(name="pillars", width=800 * column_count, height=600 * row_count, solids=solids)


def benchmark_raycasts(game_maps: Sequence[Map]) -> TimingTable:
    """Return ns per random ray on each of `game_maps`, for the BSP tree and for brute force."""
    table = TimingTable("Rays of 300 units against walls", "walls", "ns a ray", compared=True)
    rng = np.random.default_rng(0)
    for game_map in sorted(game_maps, key=lambda game_map: len(game_map.segments)):
        # Fewer rays on maps with more walls bound the brute-force time.
        ray_count = max(min(2**23 // len(game_map.segments), 4096), 64)
        origins = rng.random((ray_count, 2)) * (game_map.width, game_map.height)
        angles = rng.random(ray_count) * math.tau
        rays = np.hstack([origins, origins + 300 * np.column_stack([np.cos(angles), np.sin(angles)])])
        walls = Walls(game_map.segments)
        fractions = np.empty(ray_count)
        table.set_cell(
            len(game_map.segments), PRODUCT_COLUMN, measure_min_ns(partial(walls.first_hit, rays)) / ray_count
        )
        brute_force = partial(baselines.raycast_brute_force, walls.segments, rays, fractions)
        table.set_cell(len(game_map.segments), "Brute force", measure_min_ns(brute_force) / ray_count)
        check_same_results("brute force", fractions, walls.first_hit(rays))
    return table


def _measure_tick_ns(brains: Sequence[Brain], game_map: Map, tank_count: int = 8, thread_count: int = 1) -> float:
    """Return ns per tank-tick for a batch of matches of `tank_count` tanks that cycle through `brains`."""
    participants = np.arange(_BATCH_TANK_COUNT * thread_count).reshape(-1, tank_count) % len(brains)
    schedule = Schedule(participants, np.arange(len(participants)))
    run_batch = partial(run_matches, GenomeBatch.from_brains(brains), schedule, Settings(), [game_map], thread_count)
    return measure_min_ns(run_batch) / int(run_batch()["ticks"].sum())


def benchmark_tank_counts(brains: Sequence[Brain]) -> TimingTable:
    """Return ns per tank-tick of `brains` as the tank count and the map area grow together."""
    table = TimingTable("The engine by tanks, at equal density", "tanks", _UNIT)
    for column_count, row_count in (1, 1), (2, 2), (4, 8):
        tank_count = 8 * column_count * row_count
        table.set_cell(
            tank_count,
            PRODUCT_COLUMN,
            _measure_tick_ns(brains, generate_pillar_map(20, column_count, row_count), tank_count),
        )
    return table


def benchmark_wall_counts(brains: Sequence[Brain], game_maps: Sequence[Map]) -> TimingTable:
    """Return ns per tank-tick of `brains` on each of `game_maps`."""
    table = TimingTable("The engine by walls", "walls", _UNIT)
    for game_map in sorted(game_maps, key=lambda game_map: len(game_map.segments)):
        table.set_cell(len(game_map.segments), PRODUCT_COLUMN, _measure_tick_ns(brains, game_map))
    return table


def benchmark_rule_counts(brains: Sequence[Brain], game_map: Map) -> TimingTable:
    """Return ns per tank-tick on `game_map` as `brains` grow by repeating their rules, which preserves behavior."""
    table = TimingTable("The engine by rules in a brain", "rules", _UNIT)
    for target_count in 32, 256, 2048:
        padded_brains = [
            replace(brain, genes=np.tile(brain.genes, (target_count // max(len(brain.genes), 1) or 1, 1)))
            for brain in brains
        ]
        table.set_cell(
            round(np.mean([len(brain.genes) for brain in padded_brains])),
            PRODUCT_COLUMN,
            _measure_tick_ns(padded_brains, game_map),
        )
    return table


def measure_evolution_ns(
    generation: Generation, thread_count: int = 1, genome_count: int = 8 * _BATCH_TANK_COUNT
) -> float:
    """Return the minimum ns per tank-tick, including reproduction, of three identical runs from `generation`.

    Each of the `thread_count` threads evaluates about `genome_count` genomes in a run.
    """
    end = generation.number + max(genome_count * thread_count // generation.population.size, 1)
    costs = []
    for _ in range(3):
        start_ns = time.perf_counter_ns()
        ticks = advance_to_generation(generation, end, thread_count).tank_ticks
        costs.append((time.perf_counter_ns() - start_ns) / ticks)
    return min(costs)


def benchmark_thread_counts(generation: Generation, max_thread_count: int) -> TimingTable:
    """Return ns per tank-tick of evolving `generation` on 1, 2, 4 and so on up to `max_thread_count` threads."""
    table = TimingTable("Evolution by threads", "threads", _UNIT)
    for thread_count in sorted({min(2**power, max_thread_count) for power in range(max_thread_count.bit_length() + 1)}):
        table.set_cell(thread_count, PRODUCT_COLUMN, measure_evolution_ns(generation, thread_count))
    return table


def benchmark_population_sizes(generation: Generation) -> TimingTable:
    """Return ns per tank-tick of evolving `generation`, resized to a small and a large population."""
    table = TimingTable("Evolution by population", "population", _UNIT)
    for size in 256, 2560:
        resized = apply_settings_change(generation, Settings(population=size), generation.game_map)
        table.set_cell(size, PRODUCT_COLUMN, measure_evolution_ns(resized))
    return table


def benchmark_presets(game_map: Map, thread_count: int, genome_count: int) -> TimingTable:
    """Return ns per tank-tick by preset on `game_map`, after `genome_count` evaluations on `thread_count` threads."""
    table = TimingTable("Evolution by variant", "variant", _UNIT)
    for name in VARIANTS:
        initial = initialize_population(resolve_settings(name), game_map, 0)
        evolved = advance_to_generation(
            initial, max(genome_count // initial.population.size, 1), thread_count
        ).generation
        table.set_cell(name, PRODUCT_COLUMN, measure_evolution_ns(evolved))
    return table


def benchmark_interfaces(brains: Sequence[Brain], game_map: Map) -> TimingTable:
    """Return ns per tank-tick of `brains` on `game_map` through `run_matches`, `battle` and `duel`."""

    def run_battles() -> int:
        return sum(int(battle(brains, game_map, seed).stats["ticks"].sum()) for seed in range(8))

    def run_duels() -> int:
        return sum(int(duel(brain, brains[0], 10, game_map, threads=1).stats["ticks"].sum()) for brain in brains)

    table = TimingTable("The engine by interface", "call", _UNIT)
    table.set_cell("many rounds", PRODUCT_COLUMN, _measure_tick_ns(brains, game_map))
    table.set_cell("arena.battle", PRODUCT_COLUMN, measure_min_ns(run_battles) / run_battles())
    table.set_cell("arena.duel", PRODUCT_COLUMN, measure_min_ns(run_duels) / run_duels())
    return table


def _generate_actions(*shape: int) -> Any:
    """Return random action bits of shape (`_STEP_COUNT`, *`shape`, 9), where 9 is one tank's action count."""
    return np.random.default_rng(0).integers(2, size=(_STEP_COUNT, *shape, 9))


def _measure_vector_step_ns(env: Any) -> float:
    """Return ns per agent step of the vector environment `env`."""
    actions = _generate_actions(env.num_envs)

    def run_steps() -> None:
        for batch in actions:
            env.step(batch)

    env.reset(seed=0)
    for _ in range(_WARMUP_STEP_COUNT // _STEP_COUNT):
        run_steps()
    return measure_min_ns(run_steps) / (_STEP_COUNT * int(env.num_envs))


def _measure_parallel_step_ns(env: Any) -> float:
    """Return ns per agent step of the PettingZoo `env` over one episode, including its reset."""
    actions = [
        dict(zip(env.possible_agents, rows, strict=True)) for rows in _generate_actions(len(env.possible_agents))
    ]

    def run_steps() -> int:
        env.reset(seed=0)
        ticks = agent_steps = 0
        while env.agents:
            agent_steps += len(env.agents)
            env.step(actions[ticks % _STEP_COUNT])
            ticks += 1
        return agent_steps

    return measure_min_ns(run_steps) / run_steps()


def benchmark_environments(generation: Generation, game_map: Map) -> TimingTable:
    """Return ns per random agent step on `game_map`, next to the cost of evolving `generation`; needs Gymnasium."""
    from arena.env import vector_env

    table = TimingTable("The environments", "call", "ns an agent-step")
    table.set_cell("evolution, a tank-tick", PRODUCT_COLUMN, measure_evolution_ns(generation))
    table.set_cell(
        f"vector_env, {_ENV_COUNT:,} duels",
        PRODUCT_COLUMN,
        _measure_vector_step_ns(vector_env(_ENV_COUNT, ["hunter"], game_map)),
    )
    if find_spec("pettingzoo"):
        from arena.env import parallel_env

        table.set_cell(
            "parallel_env, a duel", PRODUCT_COLUMN, _measure_parallel_step_ns(parallel_env(2, game_map, {1: "hunter"}))
        )
        table.set_cell(EIGHT_AGENTS_ROW, PRODUCT_COLUMN, _measure_parallel_step_ns(parallel_env(8, game_map)))
    return table
