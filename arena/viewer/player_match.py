"""A match in which a human drives one tank, and the translation of their input into actions."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pygame

from arena.adaptation.ladder import Ladder, Opponent, describe_play_style
from arena.brains.signals import (
    CALL,
    FIRE,
    FORWARD_LEFT,
    FORWARD_RIGHT,
    REVERSE_LEFT,
    REVERSE_RIGHT,
    TURN_TURRET_LEFT,
    TURN_TURRET_RIGHT,
)
from arena.matches import Battle, Replay
from arena.matches.stats import compute_survival_score
from arena.viewer.input import get_physical_key
from arena.world import movement
from arena.world.config import WorldConfig
from arena.world.constants import FULL_MOTOR_LEVEL, FULL_TURN, RADIANS_PER_STEP
from classifier.jit import PointArray

_COMMAND_BY_KEY = {  # physical keys, named as on a US layout
    **{"w": "forward", "up": "forward", "s": "reverse", "down": "reverse"},
    **{"a": "left", "left": "left", "d": "right", "right": "right"},
    **{"space": "fire", "click": "fire", "z": "call"},
}
_LEFT_TREAD = {1: FORWARD_LEFT, 0: 0, -1: REVERSE_LEFT}
_RIGHT_TREAD = {1: FORWARD_RIGHT, 0: 0, -1: REVERSE_RIGHT}
_TURRET = {1: TURN_TURRET_RIGHT, 0: 0, -1: TURN_TURRET_LEFT}


class PlayerMatch:
    """Steps `battle` in real time, with tank `player_index` under human control.

    `template` supplies the replay's title, names and colors. `on_end` is called once. A series has an `opponent`.
    """

    def __init__(
        self,
        battle: Battle,
        player_index: int,
        template: Replay,
        on_end: Callable[[], object] | None = None,
        opponent: Opponent | None = None,
    ) -> None:
        self.battle = battle
        self.player_index = player_index
        self._template = template
        self._on_end = on_end
        self.aim_point: PointArray | None = None  # the mouse's position, in world units
        self._held_keys: set[str] = set()
        self._buffered_keys: set[str] = set()  # so that a press shorter than a tick still counts
        battle.set_external_actions(player_index, 0)
        battle.run_ticks(0)
        self.is_in_series = opponent is not None
        self.ladder = opponent if isinstance(opponent, Ladder) else None
        self.level_index = self.ladder.level_index if self.ladder else 0  # the ladder's own changes at the end
        sides = template.teams or range(len(battle.brains))
        self.ally_indices = [index for index, side in enumerate(sides) if side == sides[player_index]]
        self.enemy_indices = [index for index, side in enumerate(sides) if side != sides[player_index]]
        self.enemy_name, self.enemy_description = self._describe_enemies()

    def _describe_enemies(self) -> tuple[str, str]:
        """Return the name and the description of the enemy side, for the briefing."""
        brains = [self.battle.brains[index] for index in self.enemy_indices]
        name_counts = Counter(self._template.names[index] for index in self.enemy_indices)
        names = [name if count == 1 else f"{count} × {name}" for name, count in name_counts.items()]
        name = ", ".join(names) if len(names) <= 3 else f"{len(brains)} rivals"
        if len(set(brains)) == 1:
            return name, describe_play_style(brains[0], self.battle.game_map, self.battle.settings)
        return name, "Each fights in its own way." if self._template.teams else "They fight each other too."

    @property
    def is_player_active(self) -> bool:
        """Whether the match is in progress and the player's tank is alive."""
        return not self.battle.is_over and bool(self.battle.world.tanks["alive"][self.player_index])

    @property
    def can_call(self) -> bool:
        """Whether the player has teammates and a radio."""
        return bool(self._template.teams) and self._template.settings.has_sensor("radio")

    @property
    def reload_fraction(self) -> float:
        """The progress of reloading, from 0 to 1."""
        world = self.battle.world
        remaining_ticks = max(int(world.tanks["reload_end"][self.player_index] - world.state.tick), 0)
        return 1 - remaining_ticks / int(world.config.reload_ticks)

    @property
    def outcome(self) -> int:
        """The player's result once the match is over: 1 for a win, 0 for a draw, -1 for a loss."""
        survival_scores = compute_survival_score(self.battle.stats)
        return int(np.sign(survival_scores[self.player_index] - survival_scores[self.enemy_indices].max()))

    @property
    def active_commands(self) -> set[str]:
        """The commands whose keys are held, or were pressed since the last tick."""
        return {_COMMAND_BY_KEY[key] for key in self._held_keys | self._buffered_keys}

    def owns_replay(self, replay: Replay) -> bool:
        """Return whether `replay` is a recording of this match."""
        return replay.genomes is self._template.genomes

    def handle_input(self, event: pygame.Event) -> bool:
        """Record the press or release in `event`. Return whether it was a press of one of the player's controls."""
        key = get_physical_key(event) if event.type in (pygame.KEYDOWN, pygame.KEYUP) else ""
        if event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP) and event.button == pygame.BUTTON_LEFT:
            key = "click"
        if event.type in (pygame.KEYUP, pygame.MOUSEBUTTONUP):
            self._held_keys.discard(key)
        elif key in _COMMAND_BY_KEY and not getattr(event, "mod", 0) & pygame.KMOD_CTRL:
            self._held_keys.add(key)
            self._buffered_keys.add(key)
            return True
        return False

    def clear_buffered_input(self) -> None:
        """Discard the presses that no tick has consumed."""
        self._buffered_keys.clear()

    def advance_to(self, time: float) -> None:
        """Simulate one tick beyond `time`, in ticks, so that there is a frame to interpolate towards."""
        while not self.battle.is_over and self.battle.world.state.tick <= time:
            self.battle.set_external_actions(self.player_index, self._consume_input())
            self.battle.run_ticks(1)
            if self.battle.is_over and self._on_end:
                self._on_end()

    def to_replay(self) -> Replay:
        """Return the recording of the match so far."""
        replay = self.battle.to_replay()
        return replace(self._template, frames=replay.frames, stats=replay.stats, ranking=replay.ranking)

    def _consume_input(self) -> int:
        """Return the action bits for the next tick, and clear the buffered presses."""
        commands = self.active_commands
        self._buffered_keys = set()
        throttle = ("forward" in commands) - ("reverse" in commands)
        turn = ("right" in commands) - ("left" in commands)
        left, right = (min(max(throttle + side * turn, -1), 1) for side in (1, -1))
        actions = _LEFT_TREAD[left] | _RIGHT_TREAD[right] | self._compute_turret_action(left, right)
        return actions | (FIRE if "fire" in commands else 0) | (CALL if "call" in commands else 0)

    def _compute_turret_action(self, left: int, right: int) -> int:
        """Return the action bit that turns the turret towards `aim_point`, or that keeps it from overshooting; or 0.

        `left` and `right` are this tick's tread commands, whose turn of the chassis is anticipated.
        """
        if self.aim_point is None:
            return 0
        config = self.battle.world.config
        tank = self.battle.world.tanks[self.player_index]
        left_level = movement.compute_tread_level(config, tank["left_level"], left)
        right_level = movement.compute_tread_level(config, tank["right_level"], right)
        x, y = self.aim_point[0] - tank["x"], self.aim_point[1] - tank["y"]
        bearing = math.atan2(y, x) / RADIANS_PER_STEP
        next_bearing = math.atan2(y - tank["moved_y"], x - tank["moved_x"]) / RADIANS_PER_STEP
        error = math.remainder(bearing - tank["heading"] - tank["turret_angle"], FULL_TURN)
        drift = movement.compute_chassis_turn(config, left_level, right_level)
        drift -= math.remainder(next_bearing - bearing, FULL_TURN)
        return _TURRET[_choose_turret_command(config, tank["turret_level"], error, drift)]


def _choose_turret_command(config: WorldConfig, level: float, error: float, drift: float) -> int:
    """Return the command (1, -1 or 0) that closes `error` fastest without overshoot, for a turret at motor `level`.

    `error` is the target's angle from the gun, in steps. The tank's own motion turns the gun by `drift` steps a tick.
    """
    direction = 1 if error > 0 else -1
    first_step = movement.compute_turret_turn(config, movement.compute_turret_level(config, 0, 1))
    # A turret cannot hold a partial speed, so it cancels such a `drift` by stopping and restarting with `first_step`.
    # The tolerance centers the resulting ripple on the target.
    ripple = _compute_stopping_angle(config, 0, abs(drift)) if abs(drift) < config.turret_turn_rate else 0
    tolerance = (first_step + ripple) / 2
    for command in direction, 0:
        next_level = movement.compute_turret_level(config, level, command)
        if _compute_stopping_angle(config, direction * next_level, direction * drift) < direction * error + tolerance:
            return command
    return -direction


def _compute_stopping_angle(config: WorldConfig, level: float, drift: float) -> float:
    """Return the steps that a gun turns right in one tick at `level`, and then while its turret accelerates left.

    `drift` is added on every tick. The sum ends when the gun stops turning right or the turret reaches full speed.
    """
    angle = drift + movement.compute_turret_turn(config, level)
    while level > -FULL_MOTOR_LEVEL:
        level = movement.compute_turret_level(config, level, -1)
        angle += max(drift + movement.compute_turret_turn(config, level), 0)
    return angle
