"""Describes a brain's behavior in plain sentences, from its rollouts.

Each clause states what the tank was observed to do, never what its rules seem to intend. A behavior is attributed to
a sensor only if the tank would have decided differently with that sensor's signals cleared.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, signals
from arena.experiments.explaining.tracing import RolloutBatch, compute_actions
from arena.matches.metrics import TANK_METRICS, compute_metrics
from arena.settings import Settings
from arena.world.config import get_enabled_senses
from classifier.jit import BitArray, BoolArray, FloatArray, IndexArray, IntArray

_MIN_SAMPLE_COUNT = 30  # ticks or events, below which nothing is reported
# Thresholds, as fractions of the relevant ticks.
_ALWAYS_FRACTION = 0.9  # a behavior is stated without qualification
_USUAL_FRACTION = 0.6  # a behavior is stated with "mostly"
_BOTH_WAYS_FRACTION = 0.15  # of turns in each direction, for a turret that turns both ways
_REACTION_FRACTION = 0.25  # of decisions that a sensor changes, for the tank to react to it
_INFLUENCE_FRACTION = 0.05  # likewise, for the tank to make some use of it
_MIN_TURN_FRACTION = 0.4  # of turns in the dominant direction
_MAX_OPPOSITE_TURN_RATIO = 0.25  # of opposite turns to dominant turns
_OSCILLATION_FRACTION = 0.4  # of dodges that are abandoned at once
_MAX_ABANDONED_TICKS = 3  # a tread with inertia needs up to this long to clear a warning
_TOWARDS, _AWAY = 1, -1

_MANEUVER_PHRASES = (  # by left tread and then right tread, each in the order reverse, off, forward
    *("backs up", "reverses in a curve", "spins left"),
    *("reverses in a curve", "stands still", "veers left"),
    *("spins right", "veers right", "drives straight on"),
)


def _parse_mask(signal_names: str) -> int:
    """Return the bit mask of the space-separated `signal_names`."""
    mask, _values = signals.NOTATION.parse_bits(signal_names)
    return mask


_GUNSIGHT, _MICROPHONE, _WARNER = (signals.SENSOR_SIGNALS[key] for key in ("gunsight", "microphone", "shell_warner"))
_TURRET_SENSORS = signals.TURRET_RADAR | _GUNSIGHT
_WALL_SENSORS = signals.WHISKER_MASK | _parse_mask("bumpFront bumpBack")
_HIT_SIGNALS = _parse_mask("hitFront hitLeft hitRight hitBack")
_LEAD_AHEAD = _parse_mask("leadAhead")
_SHELL_ON_COURSE = _parse_mask("shellOnCourse")
_THREATS = (  # the phrase, the signals that indicate the threat, and the signals to clear for the counterfactual
    ("when a shell is on course for it", _SHELL_ON_COURSE, _WARNER),
    ("when a shell is near", _parse_mask("shellNear"), _WARNER),
    ("when hit", _HIT_SIGNALS, _HIT_SIGNALS),
    ("when hit from the side", _parse_mask("hitLeft hitRight"), _HIT_SIGNALS),
    ("when hit from the front", signals.HIT_FRONT, _HIT_SIGNALS),
    ("when hit from behind", signals.HIT_BACK, _HIT_SIGNALS),
    ("when its alarm sounds", signals.PROXIMITY_ALARM, signals.PROXIMITY_ALARM),
    ("when low on life", signals.LOW_LIFE, signals.LOW_LIFE),
)


def describe_behavior(brain: Brain, rollouts: RolloutBatch, settings: Settings) -> list[str]:
    """Return a sentence each on search, combat, walls, threats and, if `settings` has teams, teamwork.

    `rollouts` must be those of `brain` under `settings`.
    """
    describer = _BehaviorDescriber(brain, rollouts, settings)
    sentences = [
        describer.describe_search(),
        describer.describe_combat(),
        describer.describe_wall_response(),
        describer.describe_threat_response(),
    ]
    return [*sentences, describer.describe_teamwork()] if settings.team_size > 1 else sentences


def _decode_direction(actions: BitArray, positive_bit: int, negative_bit: int) -> IntArray:
    """Return 1 where `actions` has only `positive_bit`, -1 where it has only `negative_bit`, and otherwise 0."""
    return np.asarray(((actions & positive_bit) != 0).astype(int) - ((actions & negative_bit) != 0))


def _decode_treads(actions: BitArray) -> tuple[IntArray, IntArray]:
    """Return the directions of the left and right treads for each of `actions`: 1 forward, -1 reverse, 0 off."""
    return _decode_direction(actions, signals.FORWARD_LEFT, signals.REVERSE_LEFT), _decode_direction(
        actions, signals.FORWARD_RIGHT, signals.REVERSE_RIGHT
    )


def _decode_maneuvers(actions: BitArray) -> IndexArray:
    """Return the index in `_MANEUVER_PHRASES` of each of `actions`."""
    left, right = _decode_treads(actions)
    return np.asarray(3 * (left + 1) + right + 1)


def _decode_turret_turns(actions: BitArray) -> IntArray:
    """Return the turret's turn rate relative to the chassis for each of `actions`; positive is to the right."""
    return _decode_direction(actions, signals.TURN_TURRET_RIGHT, signals.TURN_TURRET_LEFT)


def _compute_maneuver_fractions(actions: BitArray) -> FloatArray:
    """Return the fraction of `actions` that perform each entry of `_MANEUVER_PHRASES`."""
    return np.bincount(_decode_maneuvers(actions), minlength=len(_MANEUVER_PHRASES)) / max(len(actions), 1)


def _compute_fraction(flags: BoolArray) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def _format_percent(fraction: float | None) -> str:
    return "under 1%" if fraction and fraction < 0.005 else f"{fraction or 0:.0%}"


def _describe_driving(actions: BitArray) -> str:
    """Return a verb phrase for the tread commands in `actions`, such as "mostly veers left"."""
    fractions = dict.fromkeys(_MANEUVER_PHRASES, 0.0)
    for phrase, fraction in zip(_MANEUVER_PHRASES, _compute_maneuver_fractions(actions), strict=True):
        fractions[phrase] += fraction
    (first, first_fraction), (second, second_fraction) = Counter(fractions).most_common(2)
    if first_fraction >= _USUAL_FRACTION:
        return first if first_fraction >= _ALWAYS_FRACTION else f"mostly {first}"
    if first_fraction + second_fraction >= _USUAL_FRACTION:
        return f"{first} ({first_fraction:.0%} of the time) or {second} ({second_fraction:.0%})"
    return "moves in no one way"


def _describe_turret_motion(observations: BitArray, actions: BitArray) -> str:
    """Return a verb phrase for the turret's motion on the ticks that have these `observations` and `actions`."""
    if (
        _compute_fraction((observations & (signals.TURRET_OFF_LEFT | signals.TURRET_OFF_RIGHT)) == 0)
        >= _ALWAYS_FRACTION
    ):
        return "keeps its turret facing forward"
    turns = _decode_turret_turns(actions)
    for turn, phrase in (-1, "sweeps its turret left"), (1, "sweeps its turret right"), (0, "holds its turret still"):
        if (fraction := _compute_fraction(turns == turn)) >= _USUAL_FRACTION:
            return phrase if fraction >= _ALWAYS_FRACTION else f"{phrase} {fraction:.0%} of the time"
    if min(_compute_fraction(turns < 0), _compute_fraction(turns > 0)) >= _BOTH_WAYS_FRACTION:
        return "turns its turret both ways"
    return f"turns its turret {_compute_fraction(turns != 0):.0%} of the time"


class _Steering(NamedTuple):
    """How a tank turns relative to the side that a sensor indicates."""

    direction: int  # _TOWARDS, _AWAY, or 0 for neither
    side_phrase: str = ""  # names the one side on which that holds; empty if it holds on both

    def describe_target(self, target: str) -> str:
        """Return a verb phrase for steering relative to `target`, a noun phrase."""
        return f"steers {'towards' if self.direction == _TOWARDS else 'away from'} {target}{self.side_phrase}"


class _BehaviorDescriber:
    """Holds one brain's rollouts. Every `ticks` parameter is a boolean mask over their concatenated ticks."""

    def __init__(self, brain: Brain, rollouts: RolloutBatch, settings: Settings) -> None:
        read_mask = brain.input_mask & get_enabled_senses(settings)
        self._brain = brain
        self._rollouts = rollouts
        self._read_mask = read_mask  # the signals that the brain reads and the world provides
        self._actions = rollouts.actions
        self._metrics = compute_metrics(rollouts.stats, TANK_METRICS)
        self._counterfactuals: dict[int, BitArray] = {}  # by the mask of cleared signals
        self._radar_mask = sum(mask for mask in (signals.CHASSIS_RADAR, _TURRET_SENSORS) if read_mask & mask)
        self._sees_enemy = self._find_ticks(self._radar_mask)
        left, right = _decode_treads(self._actions)
        self._chassis_turns = (left - right) / 2  # from -1 to 1; positive is to the right
        self._turret_rate_ratio = settings.turret_turn_rate / settings.turn_rate

    def describe_search(self) -> str:
        """Return a sentence on how the tank moves with no enemy in sight, preferably away from walls."""
        near_wall = self._find_ticks(_WALL_SENSORS if self._read_mask & _WALL_SENSORS else 0)
        ticks = ~self._sees_enemy & ~near_wall
        if ticks.sum() < _MIN_SAMPLE_COUNT:
            ticks = ~self._sees_enemy
        if ticks.sum() < _MIN_SAMPLE_COUNT:
            return f"With an enemy nearly always in sight, it {_describe_driving(self._actions)}."
        driving = _describe_driving(self._actions[ticks])
        turret = _describe_turret_motion(self._rollouts.observations[ticks], self._actions[ticks])
        steering = self._classify_steering("heardLeft", "heardRight", self._chassis_turns, _MICROPHONE, ticks)
        if steering.direction:
            driving = steering.describe_target("the enemy that it hears") + ","
        if self._radar_mask:
            return f"With no enemy in sight, it {driving} and {turret}."
        return f"It uses no radar; {'in the open ' if near_wall.any() else ''}it {driving} and {turret}."

    def describe_combat(self) -> str:
        """Return a sentence on how the tank aims and fires."""
        if self._sees_enemy.sum() < _MIN_SAMPLE_COUNT:
            return f"It {self._describe_firing()}."
        return f"{self._describe_aiming()}; it {self._describe_firing()}."

    def describe_wall_response(self) -> str:
        """Return a sentence on what the tank does at walls, and how often it collides."""
        left, right = _decode_treads(self._actions)
        if not (left + right).any():  # it only stands still or spins
            return "It never leaves its spot, so walls do not trouble it."
        bumping = f"is up against a wall or a tank {_format_percent(self._metrics['bumping'])} of the time"
        if not self._read_mask & _WALL_SENSORS:
            return f"It does not feel for walls, and {bumping}."
        # A wall can take effect a tick late, through memory, so compare with open ground, not a counterfactual.
        in_open = _compute_maneuver_fractions(self._actions[~self._find_ticks(_WALL_SENSORS) & ~self._sees_enemy])
        for side, signal in (
            ("ahead", signals.WALL_AHEAD),
            ("on its left", signals.WALL_LEFT),
            ("on its right", signals.WALL_RIGHT),
        ):
            actions = self._actions[self._find_ticks(signal) & ~self._sees_enemy]
            # The total variation distance between the maneuver distributions at this wall and in the open.
            variation_distance = abs(_compute_maneuver_fractions(actions) - in_open).sum() / 2
            if len(actions) >= _MIN_SAMPLE_COUNT and variation_distance >= _REACTION_FRACTION:
                return f"At a wall {side} it {_describe_driving(actions)}, and it {bumping}."
        return f"It {bumping}."

    def describe_threat_response(self) -> str:
        """Return a sentence on how the tank reacts to shells and hits, or else on the hits that it deals and takes."""
        hits, hits_taken = (self._rollouts.stats[field].mean() for field in ("hits", "wounds"))
        reaction = self._describe_reaction()
        clause = reaction or f"in an average game it lands {hits:.1f} hits and takes {hits_taken:.1f}"
        if self._ignores_warner():
            return f"It carries a warner but ignores shells; {clause}."
        if reaction or self._read_mask & (_WARNER | _HIT_SIGNALS):
            return f"{clause[0].upper()}{clause[1:]}."
        return f"It takes no notice of shells or of being hit; {clause}."

    def describe_teamwork(self) -> str:
        """Return a sentence on how the tank follows, calls and hits its allies."""
        clauses = []
        for prefix, sensor, target in ("ally", "beacon", "its nearest ally"), ("call", "radio", "an ally that calls"):
            steering = self._classify_steering(
                f"{prefix}Left",
                f"{prefix}Right",
                self._chassis_turns,
                signals.SENSOR_SIGNALS[sensor],
                ~self._sees_enemy,
            )
            if steering.direction:
                clauses.append(steering.describe_target(target))
        if call_rate := _compute_fraction((self._actions & signals.CALL) != 0):
            clauses.append(f"calls {_format_percent(call_rate)} of the time")
        clauses.append(f"is {self._metrics['spacing'] or 0:.0f} units from its nearest ally on average")
        rate = self._metrics["friendly"]
        friendly_fire = f"{_format_percent(rate)} of its hits are on allies" if rate else "it hits no ally"
        return f"In a squad it {', '.join(clauses)}, and {friendly_fire}."

    def _describe_reaction(self) -> str:
        """Return a clause on the first of `_THREATS` that changes the tank's maneuver, or "" if none does."""
        for phrase, threat_mask, cleared_mask in _THREATS:
            if self._read_mask & cleared_mask and (ticks := self._find_ticks(threat_mask)).sum() >= _MIN_SAMPLE_COUNT:
                without, intact = (_decode_maneuvers(self._compute_counterfactual(mask)) for mask in (cleared_mask, 0))
                is_evading = ticks & (without != intact)
                caveat = self._describe_oscillation(is_evading) if threat_mask == _SHELL_ON_COURSE else ""
                if (rate := _compute_fraction(is_evading[ticks])) >= _USUAL_FRACTION:
                    return f"{phrase}, it {_describe_driving(self._actions[ticks])}{caveat}"
                if rate >= _REACTION_FRACTION:
                    driving = _describe_driving(self._actions[is_evading])
                    return f"{phrase}, it changes course {rate:.0%} of the time, and then {driving}{caveat}"
        return ""

    def _ignores_warner(self) -> bool:
        """Return whether a warner is read but changes no action bit, not even a memory bit, which could act later."""
        is_warned = bool(self._read_mask & _WARNER) and self._find_ticks(_WARNER).sum() >= _MIN_SAMPLE_COUNT
        return bool(is_warned and (self._compute_counterfactual(_WARNER) == self._compute_counterfactual(0)).all())

    def _describe_oscillation(self, is_evading: BoolArray) -> str:
        """Return a caveat if the dodges in `is_evading` usually clear the warning, stop at once, and so restore it."""
        is_warned = self._find_ticks(_SHELL_ON_COURSE)
        maneuvers = _decode_maneuvers(self._actions)
        # The first tick of each dodge, and the first after it without a warning. The last ticks have no sequel.
        starts = 1 + np.flatnonzero((is_evading[1:] & ~is_evading[:-1])[: -_MAX_ABANDONED_TICKS - 2])
        ends = starts + 1 + is_warned[starts[:, None] + 1 + np.arange(_MAX_ABANDONED_TICKS)].argmin(axis=1)
        is_abandoned = ~is_warned[ends] & (maneuvers[ends] != maneuvers[starts])
        rate = _compute_fraction(is_abandoned & (is_warned[ends + 1] | is_warned[ends + 2]))
        if len(starts) < _MIN_SAMPLE_COUNT or rate < _OSCILLATION_FRACTION:
            return ""
        return f", but {rate:.0%} of its dodges end their own warning at once, and then it only shakes"

    def _describe_aiming(self) -> str:
        """Return a main clause on how the gun or the chassis turns when an enemy is in sight."""
        gun_turns = self._chassis_turns + self._turret_rate_ratio * _decode_turret_turns(self._actions)
        on_turret_radar = self._find_ticks(signals.TURRET_RADAR)
        off_lead = ~self._find_ticks(_LEAD_AHEAD)
        off_target = ~self._find_ticks(signals.TANK_AHEAD_TURRET | _LEAD_AHEAD)
        off_course = ~self._find_ticks(signals.TANK_AHEAD_CHASSIS)
        lead = self._classify_steering("leadLeft", "leadRight", gun_turns, _GUNSIGHT, off_lead)
        gun = self._classify_steering("tankLeftTurret", "tankRightTurret", gun_turns, _TURRET_SENSORS, off_target)
        chassis = self._classify_steering(
            "tankLeftChassis", "tankRightChassis", self._chassis_turns, signals.CHASSIS_RADAR, off_course
        )
        if lead == _Steering(_TOWARDS):
            aiming = "leads the target with its gunsight"
        elif gun == _Steering(_TOWARDS):
            aiming = "swings its gun towards the target"
        elif chassis == _Steering(_TOWARDS):
            return "It steers at an enemy that its chassis radar sees"
        elif lead.direction == _AWAY:
            aiming = f"aims away from the gunsight's lead{lead.side_phrase}"
        elif gun.direction == _AWAY:
            aiming = f"swings its gun away from a target{gun.side_phrase}"
        elif chassis.direction == _AWAY:
            return f"It {chassis.describe_target('an enemy that its chassis radar sees')}"
        elif (
            _compute_fraction(gun_turns[on_turret_radar] == 0) >= _USUAL_FRACTION
            and _compute_fraction(gun_turns[~self._sees_enemy] != 0) >= _USUAL_FRACTION
            and self._compute_influence(_TURRET_SENSORS, on_turret_radar) >= _REACTION_FRACTION
        ):
            aiming = "pauses its gun's sweep"
        else:
            return f"With an enemy in sight, it {_describe_driving(self._actions[self._sees_enemy])}"
        return f"With an enemy on its turret radar, it {aiming} and {_describe_driving(self._actions[on_turret_radar])}"

    def _describe_firing(self) -> str:
        """Return a verb phrase for the narrowest condition under which the tank fires, with its accuracy."""
        fired = self._rollouts.fired
        if not fired.any():
            return "never fires"
        accuracy = _format_percent(self._metrics["accuracy"])
        if _compute_fraction(fired[self._find_ticks(signals.GUN_READY)]) >= _ALWAYS_FRACTION:
            return f"fires whenever its gun is loaded, and {accuracy} of its shots hit"
        for mask, condition in (
            (_LEAD_AHEAD if self._read_mask & _GUNSIGHT else 0, "when the gunsight promises a hit"),
            (signals.TANK_AHEAD_TURRET, "when lined up"),
            (self._radar_mask, "when it sees an enemy"),
        ):
            if (rate := _compute_fraction(self._find_ticks(mask)[fired])) >= _ALWAYS_FRACTION:
                return f"fires {'only' if rate == 1 else 'almost only'} {condition}, and {accuracy} of its shots hit"
        return f"fires {_format_percent(self._metrics['blind'])} of its shots blind, and {accuracy} hit"

    def _find_ticks(self, signal_mask: int) -> BoolArray:
        """Return whether any signal in `signal_mask` was set on each tick."""
        return np.asarray((self._rollouts.observations & signal_mask) != 0)

    def _compute_counterfactual(self, cleared_mask: int) -> BitArray:
        """Return the brain's actions on each tick, had the signals in `cleared_mask` been 0. Results are cached."""
        cleared_mask &= self._brain.input_mask
        if cleared_mask not in self._counterfactuals:
            trajectories = [
                trajectory._replace(observations=trajectory.observations & ~cleared_mask)
                for trajectory in self._rollouts.trajectories
            ]
            self._counterfactuals[cleared_mask] = compute_actions(self._brain, trajectories)
        return self._counterfactuals[cleared_mask]

    def _compute_influence(self, sensor_mask: int, ticks: BoolArray) -> float:
        """Return the fraction of `ticks` on which the signals in `sensor_mask` changed a tread or turret action."""
        changed = self._compute_counterfactual(sensor_mask) ^ self._compute_counterfactual(0)
        return _compute_fraction((changed[ticks] & (signals.TREAD_MASK | signals.TURRET_MASK)) != 0)

    def _classify_steering(
        self, left_signal: str, right_signal: str, turns: FloatArray, sensor_mask: int, ticks: BoolArray
    ) -> _Steering:
        """Return whether, on `ticks`, `turns` go consistently towards or away from the side whose signal alone is set.

        Positive `turns` are to the right. The signals in `sensor_mask` must cause the turn.
        """
        both_mask = _parse_mask(f"{left_signal} {right_signal}")
        directions = set()
        one_sided = []
        for signal, side, sign in (left_signal, "left", -1), (right_signal, "right", 1):
            side_ticks = ticks & ((self._rollouts.observations & both_mask) == _parse_mask(signal))
            towards = _compute_fraction(sign * turns[side_ticks] > 0)
            away = _compute_fraction(sign * turns[side_ticks] < 0)
            opposite, dominant = sorted((towards, away))
            is_consistent = dominant >= _MIN_TURN_FRACTION and opposite <= dominant * _MAX_OPPOSITE_TURN_RATIO
            direction = 0
            if is_consistent and side_ticks.sum() >= _MIN_SAMPLE_COUNT:
                direction = _TOWARDS if towards > away else _AWAY
                if dominant >= _USUAL_FRACTION and self._compute_influence(sensor_mask, side_ticks) >= _USUAL_FRACTION:
                    one_sided.append(_Steering(direction, f" on its {side}"))
            directions.add(direction)
        signal_ticks = ticks & self._find_ticks(both_mask)
        if (
            directions in ({_TOWARDS}, {_AWAY})
            and self._compute_influence(sensor_mask, signal_ticks) >= _INFLUENCE_FRACTION
        ):
            return _Steering(directions.pop())
        # Two one-sided results mean that the tank turns the same way for either signal, which is not steering.
        return one_sided[0] if len(one_sided) == 1 else _Steering(0)
