"""A brain's explanation: sentences on its behavior, and for each gene its rates, ablation result and lint notes.

Gene numbers in the output count from 1.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import maps
from arena.brains import Brain, TreeBrain, load_brain
from arena.brains.signals import ACTUATOR_MASK, ALL_ACTIONS, ALL_SENSES, CALL, NOTATION, TEAM_SENSOR_MASK
from arena.brains.trees import nodes
from arena.experiments.explaining.ablation import AblationResult, find_ablatable_genes, run_ablation
from arena.experiments.explaining.behavior import describe_behavior
from arena.experiments.explaining.tracing import (
    ROLLOUT_MAPS,
    ROLLOUT_OPPONENTS,
    GeneTrace,
    collect_rollouts,
    get_node_types,
    get_persistent_action_mask,
    trace_genes,
)
from arena.matches.baselines import WinRate
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import check_settings_and_seed
from arena.world.config import get_enabled_senses
from maps import InputError, Map

type LintKind = Literal[
    "impossible", "dead", "overruled", "empty", "redundant", "unmet", "sense_as_action", "needless_condition", "unheard"
]

_MAX_LISTED_GENES = 3  # in one note
_MIN_WIN_COUNT = 20  # with fewer wins, even losing half of them may be chance
_DEFAULT_TEAM_SIZE = 4  # for a brain that uses team signals, if the settings have no teams
_DEAD_RULE_KINDS = {"overruled", "empty"}  # these do not apply to a node, whose status still affects its parent
_CONTRADICTIONS = {
    text: NOTATION.parse_bits(text)
    for text in (
        "turretOffLeft turretOffRight",
        "leadLeft leadRight",
        "leadAhead !leadLeft !leadRight",
        "tankAheadChassis !tankLeftChassis !tankRightChassis",
        "tankAheadTurret !tankLeftTurret !tankRightTurret",
        *(f"lead{direction} !tankLeftTurret !tankRightTurret" for direction in ("Left", "Right", "Ahead")),
        "shellOnCourse !shellNear",
    )
}


class LintNote(NamedTuple):
    kind: LintKind
    text: str


@dataclass(frozen=True)
class GeneReport:
    """The findings on one rule or node."""

    number: int  # from 1
    text: str
    fire_rate: float  # a fraction of all ticks
    final_write_rate: float  # likewise
    ablation: AblationResult | None  # None if it was not tested
    is_ablatable: bool  # False for a condition node
    notes: tuple[LintNote, ...]
    dead: bool  # it took part in no recorded decision

    @property
    def formatted_metrics(self) -> tuple[str, str, str]:
        """The cells of the columns Fires, Last word and Matters."""
        ablation_text = _format_ablation(self.ablation) if self.is_ablatable else ""
        return _format_rate(self.fire_rate), _format_rate(self.final_write_rate), ablation_text

    @property
    def notes_text(self) -> str:
        """The notes, joined by semicolons."""
        return "; ".join(note.text for note in self.notes)

    def as_json(self) -> dict[str, Any]:
        """Return this gene's entry in the `rules` of `explain --json`."""
        win_loss, margin = self.ablation or (None, None)
        metrics = {"fires": self.fire_rate, "last_word": self.final_write_rate, "matters": win_loss, "noise": margin}
        notes = [{"kind": note.kind, "text": note.text} for note in self.notes]
        return {"number": self.number, "text": self.text, **metrics, "dead": self.dead, "notes": notes}


@dataclass(frozen=True)
class Explanation:
    brain: Brain
    sentences: tuple[str, ...]
    rules: tuple[GeneReport, ...]
    maps: tuple[str, ...]
    rollout_count: int  # the matches from which the sentences, rates and notes come
    win_rate: WinRate | None  # in the ablation's duels; None if there were none
    team_size: int = 1

    @property
    def summary(self) -> str:
        """The sentences, joined into one paragraph."""
        return " ".join(self.sentences)

    @property
    def legend(self) -> list[str]:
        """Lines that define the table's columns, and say what they were measured against."""
        noun = self.brain.gene_name
        teams = f" between squads of {self.team_size}" if self.team_size > 1 else ""
        lines = [
            f"Fires, and has the last word on an action: shares of its ticks in {self.rollout_count} games{teams}."
        ]
        if self.win_rate:
            lines.append(
                f"Matters: the share of its wins that are lost without the {noun}, on the same starts. Below 0 it does "
                "better without; ~ is too little to tell from chance, and – is no difference."
            )
            if not all(gene.is_ablatable for gene in self.rules):
                lines.append("Only actions and the branches that hold them are weighed; see a condition's branch.")
            lines.append(
                f"It wins {self.win_rate.fraction:.0%} of {self.win_rate.games} duels "
                f"with {', '.join(ROLLOUT_OPPONENTS)}, on {', '.join(self.maps)}."
            )
            if self.rules and self.win_rate.wins < _MIN_WIN_COUNT:
                lines.append(f"That is too few wins to show which {noun}s it needs.")
            if any(gene.is_ablatable and gene.ablation is None for gene in self.rules):
                lines.append(f"There are too many {noun}s to weigh them all; ? marks the rest.")
        return lines

    def as_json(self) -> dict[str, Any]:
        """Return the object that `explain --json` prints."""
        return {
            "name": self.brain.name,
            "summary": self.summary,
            "sentences": self.sentences,
            "rules": [gene.as_json() for gene in self.rules],
            "opponents": ROLLOUT_OPPONENTS,
            "maps": self.maps,
            "watched": self.rollout_count,
            "team_size": self.team_size,
            **({"wins": self.win_rate.wins, "games": self.win_rate.games} if self.win_rate else {}),
        }


def explain(
    brain: Brain | str | Path,
    settings: Settings = DEFAULT_SETTINGS,
    game_maps: Iterable[Map | str | Path] = ROLLOUT_MAPS,
    seed: int = 0,
    threads: int | None = None,
    weighed: bool = True,
) -> Explanation:
    """Return how `brain` fights under `settings` on `game_maps`, and what each of its rules or nodes does.

    If `weighed`, it also runs the ablation duels on `threads` threads, which take nearly all the time.
    """
    check_settings_and_seed(settings, seed)
    brain = load_brain(brain)
    loaded_maps = [
        maps.load(source) for source in ([game_maps] if isinstance(game_maps, Map | str | Path) else game_maps)
    ]
    if not loaded_maps:
        raise InputError("game_maps must contain at least one map, got 0")
    # A brain that uses team signals is explained in a team, where they have an effect.
    if settings.team_size == 1 and brain.bit_remap.source_mask & (TEAM_SENSOR_MASK | CALL):
        settings = settings.model_copy(update={"team_size": _DEFAULT_TEAM_SIZE})
    rollouts = collect_rollouts(brain, settings, loaded_maps, seed)
    trace = trace_genes(brain, rollouts)
    ablation = run_ablation(brain, rollouts, trace, settings, loaded_maps, seed, threads) if weighed else None
    is_ablatable = find_ablatable_genes(brain)
    dead_kinds = () if isinstance(brain, TreeBrain) else _DEAD_RULE_KINDS
    reports = tuple(
        GeneReport(
            number=index + 1,
            text=text,
            fire_rate=min(round(float(trace.fire_rate[index]), 9), 1),
            final_write_rate=min(round(float(trace.final_write_rate[index]), 9), 1),
            ablation=ablation.results[index] if ablation else None,
            is_ablatable=bool(is_ablatable[index]),
            notes=tuple(notes),
            dead=not trace.match_rate[index] or any(note.kind in dead_kinds for note in notes),
        )
        for index, (text, notes) in enumerate(
            zip(brain.format_genes(), _lint_genes(brain, trace, settings), strict=True)
        )
    )
    sentences = tuple(describe_behavior(brain, rollouts, settings))
    map_names = tuple(game_map.name for game_map in loaded_maps)
    win_rate = ablation.win_rate if ablation else None
    return Explanation(brain, sentences, reports, map_names, len(rollouts.trajectories), win_rate, settings.team_size)


def _lint_genes(brain: Brain, trace: GeneTrace, settings: Settings) -> Iterator[list[LintNote]]:
    """Yield the notes on each gene of `brain`, from its bits, from `trace` and from the sensors in `settings`."""
    rules = brain.signal_genes
    if isinstance(brain, TreeBrain):  # as rules, an If node has only conditions and a Do node only actions
        node_types = get_node_types(brain)[:, None]
        rules = np.hstack([np.where(node_types == kind, rules[:, nodes.MASK :], 0) for kind in (nodes.IF, nodes.DO)])
    _, _, action_masks, action_values = rules.T
    settable_mask = int(np.bitwise_or.reduce(action_masks & action_values))
    if brain.matching.unmatched == "random":
        settable_mask |= ACTUATOR_MASK
    reachable = _ReachableSignals(get_enabled_senses(settings), get_persistent_action_mask(brain), settable_mask)
    for index, (condition_mask, condition_value, action_mask, action_value) in enumerate(rules.tolist()):
        notes = []
        if reason := reachable.explain_unsatisfiable(condition_mask, condition_value):
            notes.append(
                LintNote("impossible", f"can never {'hold' if isinstance(brain, TreeBrain) else 'fire'}: {reason}")
            )
        elif note := _classify_inactive_gene(brain, trace, index, condition_mask, action_mask):
            notes.append(note)
        if written_sensors := action_mask & ALL_SENSES:
            names = _format_signals(written_sensors)
            text = f"{names} cannot be set, only sensed; move it before the arrow, or take it out"
            notes.append(LintNote("sense_as_action", text))
        if momentary := condition_mask & ~condition_value & ALL_ACTIONS & ~reachable.persistent_mask:
            text = f"{_format_signals(momentary)} is momentary, so it always reads as off"
            notes.append(LintNote("needless_condition", text))
        if action_value & CALL and not settings.has_sensor("radio"):
            notes.append(LintNote("unheard", "this world has no radio, so nobody hears the call"))
        yield notes


class _ReachableSignals(NamedTuple):
    sensor_mask: int  # the sensor signals that the world provides
    persistent_mask: int  # the actions that can be read on the next tick
    settable_mask: int  # the actions that some gene can set

    def explain_unsatisfiable(self, mask: int, value: int) -> str:
        """Return why the condition `signals & mask == value` can never hold, or "" if it can."""
        for text, (bad_mask, bad_value) in _CONTRADICTIONS.items():
            if (mask & bad_mask, value & bad_mask) == (bad_mask, bad_value):
                return f"'{text}' is a contradiction"
        if missing := value & ALL_SENSES & ~self.sensor_mask:
            return f"this world lacks {_format_signals(missing)}"
        if momentary := value & ALL_ACTIONS & ~self.persistent_mask:
            return f"{_format_signals(momentary)} is a momentary action, so it always reads as off"
        if never_set := value & ALL_ACTIONS & ~self.settable_mask:
            return f"nothing ever sets {_format_signals(never_set)}"
        return ""


def _classify_inactive_gene(
    brain: Brain, trace: GeneTrace, index: int, condition_mask: int, action_mask: int
) -> LintNote | None:
    """Return why gene `index`, which has these masks, had no effect in `trace`, or None if it had one."""
    is_tree = isinstance(brain, TreeBrain)
    if not trace.match_rate[index]:
        return LintNote("dead", "dead: never reached" if is_tree else "dead: never fired")
    if index in trace.overridden_by:
        return LintNote(
            "overruled", f"always overruled by {_format_genes(trace.overridden_by[index], brain.gene_name)}"
        )
    if is_tree and condition_mask and not trace.fire_rate[index]:
        return LintNote("unmet", "never held")
    if trace.is_needed[index] or (is_tree and not action_mask):
        return None
    if not is_tree and not action_mask & ALL_ACTIONS:
        return LintNote("empty", "dead: sets no action")
    return LintNote("redundant", "redundant: every decision was the same without it")


def _format_signals(mask: int) -> str:
    return " and ".join(NOTATION.format_bits(mask, mask).split())


def _format_genes(indices: list[int], noun: str) -> str:
    """Return the first of the gene `indices` as a phrase such as "rules 2, 5 and 7", where `noun` is "rule"."""
    items = [str(index + 1) for index in sorted(indices[:_MAX_LISTED_GENES])]
    if len(indices) > _MAX_LISTED_GENES:
        items.append("others")
    return f"{noun}s {', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else f"{noun} {items[0]}"


def _format_rate(rate: float) -> str:
    """Return `rate` as a percentage that never rounds to 0% or 100%, or a dash for exactly 0."""
    return "–" if not rate else "<1%" if rate < 0.005 else ">99%" if 0.995 <= rate < 1 else f"{rate:.0%}"


def _format_ablation(result: AblationResult | None) -> str:
    """Return the fraction of wins lost, or ? if untested, ~ if not significant, and a dash if no duel differed."""
    if result is None:
        return "?"
    if abs(result.win_loss) > result.margin:
        return f"{result.win_loss:.0%}"
    return "~" if result.margin else "–"
