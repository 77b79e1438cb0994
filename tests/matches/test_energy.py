"""Ledgers reconstructed from replays, checked against the engine's own accounting."""

from pathlib import Path

import numpy as np
import pytest

from arena import battle
from arena.evolution import Evolution
from arena.evolution.recording import record_generation_match
from arena.matches.energy import compute_free_energy, compute_ledger
from arena.settings import resolve_settings
from arena.storage.replay_file import load_replay, save_replay
from arena.world.config import SENSOR_MASKS, build_world_config
from arena.world.constants import LIFE_PER_SECOND

BRAIN_NAMES = "sniper", "brawler", "roamer", "falcon", "osprey", "ranger", "spinner", "hunter"
LOW_COSTS = {"move_cost": 0.4, "turn_cost": 0.1, "shot_cost": 0.7, "time_limit": 40}


def run_battle(**changes):
    return battle(
        BRAIN_NAMES, "open", 3, record=True, settings=resolve_settings("survival").with_changes(**LOW_COSTS | changes)
    )


def iter_ledgers(replay):
    entity_ids = replay.frames.poses["entity_id"]
    for player_index in range(entity_ids.shape[1]):
        for entity_id in np.unique(entity_ids[:, player_index]).tolist():
            yield player_index, entity_id, compute_ledger(replay, player_index, entity_id)


def assert_balanced(replay):
    poses = replay.frames.poses
    config = build_world_config(replay.settings)
    assert len(replay.hits) and len(replay.deaths)
    for player_index, entity_id, ledger in iter_ledgers(replay):
        frames = np.flatnonzero((poses["entity_id"][:, player_index] == entity_id) & poses["alive"][:, player_index])
        assert [ledger.get_balance(frame) for frame in frames] == poses["life"][frames, player_index].tolist()
        stats = replay.stats[entity_id]
        _, costs = ledger.get_totals(len(poses))
        assert ledger.get_balance(len(poses)) == stats["life"] or not stats["ticks"]
        assert costs["treads"] == stats["tread_ticks"] * config.tread_cost
        assert costs["turret"] == stats["turret_ticks"] * config.turn_cost
        assert costs["gun"] == stats["shots"] * config.shot_cost
        assert sum(costs.get(name, 0) for name in SENSOR_MASKS) == stats["sensor_cost"]


@pytest.mark.parametrize(
    "changes",
    [
        {"economy": "energy"},
        {"economy": "energy", "fittings": "chosen", "alarm": True, "radar_limit": "charged"},
        {"economy": "taxed", "tracker": True},
        {"radar_limit": "charged"},
    ],
)
def test_ledger_balance_equals_life_in_every_frame(changes):
    assert_balanced(run_battle(**changes).to_replay())


def test_ledger_balances_when_dead_tanks_are_replaced():
    evolution = Evolution(
        resolve_settings("ecology").with_changes(population=8, life=6, shot_cost=1),
        "open",
        1,
        1,
        founders=BRAIN_NAMES[:2],
    )
    replay = record_generation_match(evolution.generation)
    assert replay.genomes.size > len(replay.ranking)
    assert_balanced(replay)


def test_free_energy_equals_engine_state():
    match = run_battle(economy="energy")
    assert compute_free_energy(match.to_replay(), -1) == match.world.state.free_energy


def test_ledger_of_stored_replay_balances_within_rounding(tmp_path):
    save_replay(run_battle(economy="energy").to_replay(), tmp_path / "new.replay")
    for path in tmp_path / "new.replay", Path(__file__).parents[1] / "stored/format-1.replay":
        replay = load_replay(path)
        for player_index, _, ledger in iter_ledgers(replay):
            life = replay.frames.poses["life"][-1, player_index]
            assert abs(max(ledger.get_balance(len(replay.frames)), 0) - life) < LIFE_PER_SECOND / 50
