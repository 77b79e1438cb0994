"""The benchmark suite: which benchmarks run at each size, and in which order."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from arena.benchmarks import commands, engine, matching
from arena.benchmarks.matching import UserRules
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable
from arena.brains import Brain
from arena.brains.brain import RULE_BRAIN
from arena.evolution.epochs import advance_to_generation
from arena.evolution.phases import initialize_population
from arena.settings import Settings
from arena.viewer.window import has_display
from maps import Map

type SuiteSize = Literal["quick", "default", "slow"]
_WALL_COUNTS = (300, 3000, 30_000)
_WARMUP_GENOME_COUNT = 2**14  # evaluated before a population is timed


def find_skipped_benchmarks(suite_size: SuiteSize) -> dict[str, str]:
    """Return the remedy for each benchmark of `suite_size` that lacks a package or a display, by name."""
    requirements = {
        "xcsf": (find_spec("xcsf"), "run: pip install xcsf"),
        "MAgent2": (suite_size == "quick" or find_spec("magent2"), "run: pip install magent2"),
        "the environments": (suite_size == "quick" or find_spec("gymnasium"), "install the env extra"),
        "parallel_env": (suite_size == "quick" or find_spec("pettingzoo"), "install the env extra on Python 3.14"),
        "the window": (suite_size == "quick" or has_display(), "run this with a display"),
    }
    return {name: remedy for name, (is_met, remedy) in requirements.items() if not is_met}


def run_benchmarks(
    brain: Brain | None, game_map: Map, thread_count: int, suite_size: SuiteSize, user_rules: UserRules | None
) -> Iterator[TimingTable]:
    """Yield the tables of `suite_size`, measured on `game_map` with up to `thread_count` threads.

    `brain` replaces the evolved brains, and `user_rules` the random rules.
    """
    quick = suite_size == "quick"
    evolved = advance_to_generation(
        initialize_population(Settings(), game_map, 0), 2 if quick else _WARMUP_GENOME_COUNT // 128, thread_count
    ).generation
    evolved_brains = [evolved.population.get_brain(index) for index in range(8)]
    brains = [brain] * 8 if brain else evolved_brains
    rule_brains = brains if brains[0].kind == RULE_BRAIN else evolved_brains
    game_maps = [game_map, *map(engine.generate_pillar_map, _WALL_COUNTS[:1] if quick else _WALL_COUNTS)]

    if user_rules:
        yield from matching.benchmark_user_rules(user_rules)
    else:
        yield matching.benchmark_decisions(rule_brains, game_map)
        yield from matching.benchmark_random_rules(matching.RULE_COUNTS[:3] if quick else matching.RULE_COUNTS)
    yield engine.benchmark_raycasts(game_maps)
    yield engine.benchmark_interfaces(brains, game_map)
    yield engine.benchmark_wall_counts(brains, game_maps)
    yield engine.benchmark_tank_counts(brains)
    yield engine.benchmark_rule_counts(rule_brains, game_map)
    if quick:
        return
    yield engine.benchmark_thread_counts(evolved, thread_count)
    yield engine.benchmark_population_sizes(evolved)
    if suite_size == "slow":
        yield engine.benchmark_presets(game_map, thread_count, _WARMUP_GENOME_COUNT)
    environment_ns = None
    if find_spec("gymnasium"):
        yield (table := engine.benchmark_environments(evolved, game_map))
        environment_ns = table.rows.get(engine.EIGHT_AGENTS_ROW, {}).get(PRODUCT_COLUMN)
    with TemporaryDirectory() as directory:
        yield commands.benchmark_single_thread(Path(directory), game_map, environment_ns)
        yield commands.benchmark_commands(Path(directory), suite_size == "slow")
        if has_display():
            yield from commands.benchmark_window(Path(directory), suite_size == "slow")
