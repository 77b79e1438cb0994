"""The abstract brain, its radar, and the header record that describes a genome to kernels."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from arena.brains.signals import (
    ALL_ACTIONS,
    NOTATION,
    STATUS_BIT_COUNT,
    BitRemap,
    compute_bit_remap,
    pack_status,
    unpack_status,
)
from arena.settings.model import ActionMode, UnmatchedMode
from classifier.jit import BitArray, BoolArray, IntArray, RecordArray, inline, make_struct_dtype
from classifier.matching import ConflictResolution
from classifier.notation import NotationError
from maps.validation import InputError, StrictFloat, ValidatedModel, escape_control_characters

RULE_BRAIN, TREE_BRAIN = range(2)  # values of `Brain.kind`
BRAIN_CLASSES: dict[int, type[Brain]] = {}  # by `kind`; each subclass of `Brain` registers itself

MAX_BRAIN_GENES = 4096
MAX_NAME_LENGTH = 200
MIN_CONE_FIELD, MAX_CONE_FIELD = 6.0, 180.0  # degrees
MIN_CONE_RANGE, MAX_CONE_RANGE = 40.0, 800.0  # units
MAX_CONE_AREA = 60_000.0  # square units: an eighth of a built-in map
HALF_RADIANS_PER_DEGREE = math.pi / 360  # converts a field of view in degrees to a half-angle in radians


class GenomeHeader:
    """Everything that kernels need to know about a genome, apart from its genes."""

    gene_count: int
    kind: int
    choose: int  # index into CONFLICT_RESOLUTIONS
    latched: int  # whether actions persist between ticks
    acts_at_random: int  # when no rule matches
    chassis_field: float
    chassis_range: float
    turret_field: float
    turret_range: float
    source_mask: int  # this field and the next are a `BitRemap`
    target_mask: int
    input_mask: int  # the signals that its conditions read; cached for statistics by `update_input_masks`
    lineage_id: int  # in a league, the niche index
    parent_index: int  # index of its parent in the previous generation
    ancestor_index: int  # index of its ancestor in the last checkpoint
    fitness_estimate: float  # in a league, the running mean of its reward, initialized from its first parent
    sample_weight: float  # the effective number of matches behind `fitness_estimate`


type HeaderArray = RecordArray  # `GenomeHeader` records
type GeneArray = BitArray  # (..., gene_count, 4): rules or tree nodes
HEADER_DTYPE = make_struct_dtype(GenomeHeader)


@inline
def compute_max_range(field: float) -> float:
    """Return the range, in units, at which a cone that is `field` degrees wide covers MAX_CONE_AREA."""
    return math.sqrt(MAX_CONE_AREA / (field * HALF_RADIANS_PER_DEGREE))


class Cone(ValidatedModel):
    """A radar cone: a circular sector that is `field` degrees wide and `range` units long."""

    field: Annotated[StrictFloat, Field(ge=MIN_CONE_FIELD, le=MAX_CONE_FIELD)]
    range: Annotated[StrictFloat, Field(ge=MIN_CONE_RANGE, le=MAX_CONE_RANGE)]

    @property
    def area(self) -> float:
        """The area in square units."""
        return self.field * HALF_RADIANS_PER_DEGREE * self.range**2


class Radar(ValidatedModel):
    """A tank's two cones. If `capped`, neither may cover more than MAX_CONE_AREA."""

    chassis: Cone = Cone(field=90, range=200)
    turret: Cone = Cone(field=40, range=400)
    capped: bool = True

    @model_validator(mode="after")
    def _check_area(self) -> Self:
        for name, cone in ("chassis", self.chassis), ("turret", self.turret):
            if self.capped and cone.area > MAX_CONE_AREA:
                max_range = int(compute_max_range(cone.field))
                raise ValueError(
                    f"the {name} cone covers {cone.area:,.0f} square units, over the cap of {MAX_CONE_AREA:,.0f}; "
                    f"cut its range to {max_range}, or add capped = false for worlds that charge by area"
                )
        return self


class MatchingOptions(ValidatedModel):
    """How rules are evaluated: conflict resolution, action latching, and the action if no rule matches."""

    choose: ConflictResolution = "all"
    actions: ActionMode = "momentary"
    unmatched: UnmatchedMode = "nothing"


class Trace(NamedTuple):
    """What each gene did on each tick. Both arrays have shape (tick_count, gene_count)."""

    is_matched: BoolArray  # a rule's conditions held, or a node was ticked
    results: IntArray  # int8: the result of a ticked node, SUCCESS for a rule that fired, otherwise 0


@dataclass(frozen=True, eq=False)
class Brain(ABC):
    """An immutable tank controller and its radar. Invalid arguments raise `InputError`.

    `genes` has shape (gene_count, 4), and its masks are in status bits, as packed by `bit_remap`.
    Calling `Brain(...)` itself constructs a `RuleBrain`, as `pathlib.Path(...)` constructs a concrete path.
    """

    name: str
    genes: GeneArray
    radar: Radar = Radar()  # noqa: RUF009
    matching: MatchingOptions = MatchingOptions()  # noqa: RUF009
    bit_remap: BitRemap = BitRemap()  # noqa: RUF009

    kind: ClassVar[int]
    suffix: ClassVar[str]  # of its file format
    gene_name: ClassVar[str]  # the word for one gene in messages

    def __init_subclass__(cls) -> None:
        BRAIN_CLASSES.setdefault(cls.kind, cls)

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Any:
        return object.__new__(BRAIN_CLASSES[RULE_BRAIN] if cls is Brain else cls)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", escape_control_characters(self.name))
        for field, expected in ("radar", Radar), ("matching", MatchingOptions), ("bit_remap", BitRemap):
            if not isinstance(value := getattr(self, field), expected):
                raise InputError(f"{self.name}: {field} must be a {expected.__name__}, got {type(value).__name__}")
        try:
            object.__setattr__(self, "genes", self._validate_genes())
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None
        if len(self.genes) > MAX_BRAIN_GENES:
            raise InputError(f"a brain has at most {MAX_BRAIN_GENES:,} rules or nodes, not {len(self.genes):,}")

    @staticmethod
    def from_rules(*rules: str, name: str = "brain") -> Brain:
        """Return a `RuleBrain` called `name`. Each of `rules` is text such as "wallAhead -> spinLeft"."""
        genes = []
        for number, rule in enumerate(rules, 1):
            if not isinstance(rule, str):
                raise InputError(
                    f"{name}: rule {number} must be a str, got {type(rule).__name__}; pass each rule as an argument"
                )
            try:
                genes += [NOTATION.parse_rule(rule)] if rule.strip() else []
            except NotationError as error:
                raise InputError(f"{name}: rule {number} ({rule[:60]!r}): {error}") from None
        return BRAIN_CLASSES[RULE_BRAIN](name, np.zeros((0, 4), int)).with_signal_genes(genes)

    @property
    def signal_genes(self) -> GeneArray:
        """An int64 copy of `genes` with each signal at its own bit index: the form that is written and mutated."""
        genes = self.genes.astype(np.int64)
        return np.where(self._find_bit_words(genes), unpack_status(genes, *self.bit_remap), genes)

    def with_signal_genes(self, genes: ArrayLike) -> Self:
        """Return a copy with `genes`, which are in the form of `signal_genes`, and with a `bit_remap` that fits."""
        unpacked = np.array(genes, np.int64).reshape(-1, 4)
        is_bit_word = self._find_bit_words(unpacked)
        used_mask = int(np.bitwise_or.reduce(unpacked[is_bit_word]))
        if (signal_count := used_mask.bit_count()) > STATUS_BIT_COUNT:
            raise InputError(
                f"{self.name}: a brain can use at most {STATUS_BIT_COUNT} different senses and actions, "
                f"got {signal_count}; leave out {signal_count - STATUS_BIT_COUNT}"
            )
        remap = BitRemap(*compute_bit_remap(used_mask))
        return replace(self, genes=np.where(is_bit_word, pack_status(unpacked, *remap), unpacked), bit_remap=remap)

    def with_name(self, name: str) -> Self:
        """Return a copy called `name`, escaped and truncated to MAX_NAME_LENGTH."""
        return replace(self, name=escape_control_characters(name)[:MAX_NAME_LENGTH])

    def compute_actions(self, observations: BitArray, seed: int, ticks_per_second: int) -> BitArray:
        """Return the action signals that the brain sets on each tick, ignoring `unmatched="random"`.

        `observations` holds a tank's signals on each tick since it spawned, and `seed` is its `tree_seed`.
        """
        outputs = self._evaluate_statuses(pack_status(observations, *self.bit_remap), seed, ticks_per_second)
        displaced = observations & self.bit_remap.target_mask  # the brain cannot change a bit that it remaps
        return np.asarray((unpack_status(outputs, *self.bit_remap) | displaced) & ALL_ACTIONS)

    def trace_genes(self, statuses: BitArray, seed: int, ticks_per_second: int) -> IntArray:
        """Return `Trace.results` for the last of `statuses`, with shape (gene_count,). See `compute_trace`."""
        return np.asarray(self.compute_trace(statuses, seed, ticks_per_second, len(statuses) - 1).results[0])

    @abstractmethod
    def compute_trace(self, statuses: BitArray, seed: int, ticks_per_second: int, first_tick: int = 0) -> Trace:
        """Return what each gene did on each tick from `first_tick` on.

        `statuses` holds a tank's packed status on each tick since it spawned, and `seed` is its `tree_seed`.
        """

    @property
    @abstractmethod
    def input_mask(self) -> int:
        """The signals that its conditions read."""

    @abstractmethod
    def format_genes(self) -> list[str]:
        """Return one line of text for each gene."""

    @abstractmethod
    def to_tree(self) -> Brain:
        """Return a `TreeBrain` that behaves identically, or raise `InputError` if there is none."""

    @abstractmethod
    def remove_gene(self, index: int) -> Self:
        """Return a copy without gene `index` and its descendants, or `self` if that would be invalid."""

    def hoist_child(self, index: int) -> Self:
        """Return a copy in which the only child of gene `index` replaces it, or `self` if it has no only child."""
        return self

    @abstractmethod
    def get_condition_column(self, index: int) -> int | None:
        """Return the column of the condition mask of gene `index`, or None. The value is in the next column."""

    @abstractmethod
    def get_action_column(self, index: int) -> int | None:
        """Return the column of the action mask of gene `index`, or None. The value is in the next column."""

    @classmethod  # noqa: B027 (any four words are a valid rule)
    def check_stored_genomes(cls, headers: HeaderArray, genes: GeneArray) -> None:
        """Raise `ValueError` if genomes of this kind are unsafe for kernels. `genes` is their rows, concatenated."""

    @abstractmethod
    def _validate_genes(self) -> GeneArray:
        """Return a read-only uint32 copy of `genes`, or raise `ValueError`."""

    @staticmethod
    @abstractmethod
    def _find_bit_words(genes: GeneArray) -> BoolArray:
        """Return, for each word of `genes`, whether it is a mask or value of signal bits."""

    @abstractmethod
    def _evaluate_statuses(self, statuses: BitArray, seed: int, ticks_per_second: int) -> BitArray:
        """Return `statuses` as int64 after the brain has written its actions. See `compute_trace`."""

    def _normalize_genes(self) -> GeneArray:
        """Return `genes` in the canonical form that equality compares."""
        return self.genes

    def _make_key(self) -> tuple[object, ...]:
        """Return the fields that affect behavior, for equality and hashing."""
        cones = self.radar.chassis, self.radar.turret
        return self.kind, self._normalize_genes().tobytes(), self.bit_remap, cones, self.matching

    def __eq__(self, other: object) -> bool:
        """Compare the fields that affect behavior, which excludes `name`."""
        return isinstance(other, Brain) and self._make_key() == other._make_key()

    def __hash__(self) -> int:
        return hash(self._make_key())
