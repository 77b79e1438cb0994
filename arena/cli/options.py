"""Option types and option groups that several commands share. Field docstrings are `--help` text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

if TYPE_CHECKING:
    from arena.evolution.evolution import StopCriteria
    from arena.settings import Settings
    from maps import Map


def _validate_duration(_type: object, value: float | None) -> None:
    if value is not None and not 0 < value < 1e9:
        raise ValueError(f"Expected a number above 0 and below 1e9, got {value}.")


type Seconds = Annotated[float | None, Parameter(validator=_validate_duration)]
type PositiveInt = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1_000_000))]
type ThreadCount = Annotated[
    int | None, Parameter(help="Number of threads. Default: one per core.", validator=validators.Number(gte=1, lte=256))
]
type TeamSize = Annotated[
    int | None,
    Parameter(
        help="Tanks per team; each team consists of copies of one brain.", validator=validators.Number(gte=1, lte=512)
    ),
]
type JsonFlag = Annotated[bool, Parameter(help="Print one JSON object and nothing else.")]
type ClusterAddress = Annotated[str | None, Parameter(help="Dask scheduler address, such as tcp://HOST:8786.")]
type ForceFlag = Annotated[bool, Parameter(help="Overwrite existing files.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    variant: str | None = None
    """Settings preset: survival (default), original, energy, hit-ratio, hit-rating, second-attempt, showman, trees,
    ecology, teams."""
    map: str | None = None
    """Built-in map (default: outpost), generated map such as rooms:7, or file. city.map:10 sets the cell size,
    and level.tmx#Walls,Rocks selects Tiled layers."""
    seed: int | None = None
    """Random seed; equal seeds give equal results. Default: 0, or a random seed in the window."""
    threads: ThreadCount = None
    config: Path | None = None
    """TOML settings file."""
    set: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """KEY=VALUE overrides one setting; repeatable. `thinktank settings` lists the keys."""
    json: JsonFlag = False

    @property
    def has_world_overrides(self) -> bool:
        """Whether any option selects settings or a map."""
        return bool(self.variant or self.map or self.config or self.set)

    def resolve_settings(self, base: Settings | None = None, defaults: dict[str, object] | None = None) -> Settings:
        """Return the settings that these options select, given the `base` settings and the command's `defaults`."""
        from arena.cli import output
        from arena.settings import resolve_settings

        if self.map is not None:  # it overrides a preset's or a run's `rotation`, but not --set or --config
            defaults = (defaults or {}) | {"rotation": False}
        return resolve_settings(self.variant, self.config, self.set, base, defaults, output.warn_once)

    def load_map(self, base: Map | None = None) -> Map:
        """Return the map that --map names, else `base`, else the default map."""
        import maps

        return maps.load((base or maps.DEFAULT_MAP) if self.map is None else self.map)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path | None = None
    """Output run file."""
    generations: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=10**15))] = None
    """Stop when the run has this many generations in total."""
    seconds: Seconds = None
    """Stop after this many seconds."""
    target: float | None = None
    """Stop when the champion reaches this win rate, such as 0.8."""
    target_against: Literal["bots", "masters"] = "bots"
    """Opponents against which --target is measured."""
    patience: int | None = None
    """Stop after this many generations without a stronger champion."""
    resume: bool = False
    """Resume a run with its stored settings and any overrides."""
    start_from: Annotated[list[str], Parameter(name="--from", show_default=False)] = field(default_factory=list)
    """Seed the population from a brain or from another run; repeatable."""
    from_generation: int | None = None
    """With --resume or --from, the checkpoint to start from. Default: the latest."""
    undo: bool = False
    """With --resume, restore the population and settings from before the last change."""
    against: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """Train in duels against this brain instead of by self-play; repeatable."""
    islands: PositiveInt | None = None
    """Number of subpopulations, which evolve separately and exchange migrants."""
    cluster: ClusterAddress = None
    force: ForceFlag = False

    @property
    def stop_criteria(self) -> StopCriteria:
        """The early-stopping criteria from --target, --target-against and --patience."""
        from arena.evolution.evolution import StopCriteria

        return StopCriteria(self.target, self.target_against, self.patience)


DEFAULT_OPTIONS = CommonOptions()
DEFAULT_RUN_OPTIONS = RunOptions()
