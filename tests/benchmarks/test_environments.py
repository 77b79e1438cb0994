"""The benchmark of the environments."""

import sys
from functools import partial

import pytest

import maps
from arena.benchmarks import engine
from arena.evolution import phases
from arena.settings import Settings
from tests.extras import requires_pettingzoo


@pytest.mark.parametrize("has_pettingzoo", [pytest.param(True, marks=requires_pettingzoo), False])
def test_table_has_evolution_and_installed_environments(monkeypatch, has_pettingzoo):
    if not has_pettingzoo:
        monkeypatch.setitem(sys.modules, "pettingzoo", None)
    monkeypatch.setattr(engine, "_ENV_COUNT", 4)
    monkeypatch.setattr(engine, "measure_evolution_ns", partial(engine.measure_evolution_ns, genome_count=1))
    game_map = maps.load("open")
    table = engine.benchmark_environments(phases.initialize_population(Settings(population=16), game_map, 0), game_map)
    parallel_rows = ["parallel_env", "parallel_env"] if has_pettingzoo else []
    assert [row.split(",")[0] for row in table.rows] == ["evolution", "vector_env", *parallel_rows]
    assert all(cost > 0 for row in table.rows.values() for cost in row.values())
