"""Energy accounts reconstructed from a replay: the free energy, and each tank's income and costs.

Amounts are in the engine's integer units of life.
"""

from typing import Any, NamedTuple

import numpy as np

from arena.brains.brain import HALF_RADIANS_PER_DEGREE
from arena.matches.replay import Replay
from arena.world.combat import compute_hit_credit
from arena.world.config import SENSOR_MASKS, build_world_config
from arena.world.movement import get_drive
from arena.world.spawn import compute_sensor_cost
from arena.world.state import ShotArray
from classifier.jit import IndexArray, IntArray


class EnergyLedger(NamedTuple):
    """One tank's accounts. Each entry holds a cumulative total for each frame from `spawn_frame`, starting at 0."""

    spawn_frame: int
    initial_life: int
    income: dict[str, IntArray]
    costs: dict[str, IntArray]

    def get_totals(self, frame_index: int) -> tuple[dict[str, int], dict[str, int]]:
        """Return the income and the costs up to `frame_index`, each by entry name."""
        income, costs = (
            {name: int(totals[min(frame_index - self.spawn_frame, len(totals) - 1)]) for name, totals in side.items()}
            for side in (self.income, self.costs)
        )
        return income, costs

    def get_balance(self, frame_index: int) -> int:
        """Return the tank's life at `frame_index`. It may be negative after the tank's death."""
        income, costs = self.get_totals(frame_index)
        return self.initial_life + sum(income.values()) - sum(costs.values())


def format_energy_label(name: str) -> str:
    """Return the display label for the ledger entry `name`."""
    return name.replace("_", " ").capitalize()


def compute_total_energy(replay: Replay) -> int:
    """Return the tanks' life plus the free energy in `replay`, whose settings must conserve energy."""
    initial_life = replay.frames.poses["life"][0]
    return int(initial_life.sum()) + int(build_world_config(replay.settings).free_energy) * len(initial_life)


def compute_free_energy(replay: Replay, frames: slice | int) -> IntArray:
    """Return the energy that no tank held in `frames` of `replay`. It is clipped at 0, as replay files round life."""
    return np.asarray(np.maximum(compute_total_energy(replay) - replay.frames.poses["life"][frames].sum(axis=-1), 0))


def compute_ledger(replay: Replay, player_index: int, entity_id: int) -> EnergyLedger:
    """Return the ledger of tank `entity_id`, which played as `player_index` in `replay`.

    The clock and the sensors have entries only if they cost something.
    """
    config = build_world_config(replay.settings)
    poses = replay.frames.poses[:, player_index]
    is_own = poses["entity_id"] == entity_id
    is_alive = is_own & poses["alive"]
    spawn_frame = int(is_own.argmax())
    lifetime = slice(spawn_frame, spawn_frame + int(is_alive[:-1].sum()))

    def sum_by_tick(ticks: IndexArray, amounts: IntArray | int) -> IntArray:
        """Return the total of `amounts`, which occur at `ticks`, for each tick of the tank's lifetime."""
        sums = np.zeros(len(poses), np.int64)
        np.add.at(sums, ticks, amounts)
        return sums[lifetime]

    hits = replay.hits
    shots = replay.frames.shots
    income = {}
    if config.conserves_energy:  # `compute_harvest` for all frames at once; a tank gets none on the tick of its death
        harvest = (compute_free_energy(replay, lifetime) * config.harvest / len(replay.ranking)).astype(np.int64)
        income["harvest"] = harvest * is_alive[lifetime.start + 1 : lifetime.stop + 1]
    credited_hits = hits[(hits["owner"] == player_index) & (hits["credit"] > 0)]
    income["hits"] = sum_by_tick(credited_hits["end_tick"], _compute_hit_credits(replay, credited_hits))
    statuses: Any = poses["status"][lifetime]  # `get_drive` is a table lookup, so it also accepts an array
    drives = get_drive(statuses)
    costs = {
        "wounds": sum_by_tick(hits["end_tick"][hits["victim"] == player_index], config.hit_debit),
        "treads": (abs(drives["left"]) + abs(drives["right"])) * config.tread_cost,
        "turret": abs(drives["spin"]) * config.turn_cost,
        "gun": sum_by_tick(shots["tick"][shots["owner"] == player_index], config.shot_cost),
    }
    costs_per_tick = {"clock": int(config.clock_cost)} | _compute_sensor_costs(replay, entity_id)
    costs |= {name: np.full(len(drives), cost) for name, cost in costs_per_tick.items() if cost}
    return EnergyLedger(
        spawn_frame, int(poses["life"][spawn_frame]), _accumulate_entries(income), _accumulate_entries(costs)
    )


def _accumulate_entries(amounts_by_name: dict[str, IntArray]) -> dict[str, IntArray]:
    """Return each entry's running total, starting with 0."""
    return {name: np.append(0, amounts.cumsum()) for name, amounts in amounts_by_name.items()}


def _compute_sensor_costs(replay: Replay, entity_id: int) -> dict[str, int]:
    """Return the cost per tick of each sensor to tank `entity_id` of `replay`."""
    config = build_world_config(replay.settings)
    input_mask = replay.genomes.get_brain(entity_id).input_mask
    # The chassis and turret cones are the first two sensors. The cost of any other ignores the area.
    areas = [angle * radius**2 * HALF_RADIANS_PER_DEGREE for angle, radius in replay.cones[entity_id].tolist()]
    return {
        name: compute_sensor_cost(config, index, input_mask, areas[min(index, 1)])
        for index, name in enumerate(SENSOR_MASKS)
    }


def _compute_hit_credits(replay: Replay, hits: ShotArray) -> IntArray:
    """Return the exact credit for each of `hits` in `replay`. The `credit` field of a shot is rounded."""
    config = build_world_config(replay.settings)
    ticks, victims = hits["end_tick"], hits["victim"]
    # For each hit, the number of hits on the same victim in the same tick.
    hit_counts = ((replay.hits["end_tick"] == ticks[:, None]) & (replay.hits["victim"] == victims[:, None])).sum(axis=1)
    victim_lives = replay.frames.poses["life"][ticks, victims]
    return np.array([compute_hit_credit(config, *hit) for hit in zip(victim_lives, hit_counts, strict=True)], np.int64)
