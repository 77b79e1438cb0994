"""The settings model, from which flags, settings files, the window's panel and the manual's table are derived."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, create_model, model_validator

from arena.settings.behavior import BUILT_IN_STYLES, NamedStyles, PreferenceWeights
from arena.settings.resolution import STEPS_PER_UNIT, compute_rounded_values
from arena.settings.sensors import SENSORS, SensorSpec
from classifier.matching import ConflictResolution
from maps.validation import InputError, ValidatedModel, normalize_key


@dataclass(frozen=True)
class GreaterThan:
    """The set of numbers above `threshold`, for use in a `Dependency`."""

    threshold: int

    def __contains__(self, value: float) -> bool:
        return value > self.threshold


class Dependency:
    """A condition without which a setting has no effect: any one of the keys has one of its listed values."""

    def __init__(self, **alternatives: tuple[object, ...] | GreaterThan) -> None:
        self.alternatives = alternatives

    def is_satisfied(self, settings: object) -> bool:
        """Return whether any alternative holds in `settings`."""
        return any(getattr(settings, key) in values for key, values in self.alternatives.items())

    @property
    def hint(self) -> str:
        """A KEY=VALUE assignment that satisfies the first alternative."""
        key, values = next(iter(self.alternatives.items()))
        return f"{key}={values.threshold + 1 if isinstance(values, GreaterThan) else values[0]}".lower()

    def __str__(self) -> str:
        return " or ".join(
            f"{key}>{values.threshold}"
            if isinstance(values, GreaterThan)
            else f"{key}={'/'.join(map(str, values))}".lower()
            for key, values in self.alternatives.items()
        )


MAX_TANKS = 1024
MAX_TEAMS = 8
MIN_ACCELERATION_TIME = 0.04  # seconds; a motor that needs one tick or less is instant
MAX_POPULATION = 65_536
MAX_POPULATION_GENES = 2**22  # population × max_rules

ActionMode = Literal["momentary", "latched"]
UnmatchedMode = Literal["nothing", "random"]
ScoreName = Literal["survival", "hit-ratio", "hit-rating", "style", "margin", "scouting", "defence", "attack"]
SelectionName = Literal["podium", "tournament", "rank", "proportionate", "league"]
CrossoverName = Literal["none", "single-point", "two-point", "uniform", "subtree", "borrow"]

_GROUPS = ("World", "Physics", "Energy", "Radar", "Senses", "Control", "Evolution", "Breeding", "League", "Style")

# A setting that depends on others lists all of its dependencies after its `setting_field`.
_TIME_DRAIN = Dependency(economy=("time", "taxed"))
_COSTS = Dependency(economy=("taxed", "energy"))
_ENERGY = Dependency(economy=("energy",))
_RADAR = Dependency(radar=("both", "chassis", "turret"))
_FIXED = Dependency(radar_shape=("fixed",))
_RULES = Dependency(brain=("rules",))
_ROUNDS = Dependency(replacement=("rounds",))
_SAMPLED_SELECTION = Dependency(selection=("tournament", "rank", "proportionate", "league"))
_NO_LEAGUE = Dependency(selection=("podium", "tournament", "rank", "proportionate"))
_CROSSOVER = Dependency(crossover=("single-point", "two-point", "uniform", "subtree", "borrow"))
_MUTATION = Dependency(mutation_rate=GreaterThan(0))
_STYLE = Dependency(score=("style",), selection=("league",))
_LEAGUE = Dependency(selection=("league",))
_TEAMS = Dependency(team_size=GreaterThan(1))
_BITS = Dependency(vocabulary=("bits",))


def setting_field(group: str, description: str, unit: str = "", bounds: tuple[float, float] | None = None) -> Any:
    """Return the pydantic field of a setting in `group`, with its `description`, `unit` and inclusive `bounds`."""
    minimum, maximum = bounds or (None, None)
    extra: dict[str, Any] = {"group": group, "unit": unit, "bounds": bounds or (0, 0)}
    return Field(description=description, ge=minimum, le=maximum, json_schema_extra=extra)


def _make_sensor_fields(sensor: SensorSpec) -> dict[str, Any]:
    """Return the `create_model` definitions of the switch and the cost of `sensor`."""
    cost = setting_field("Senses", f"Cost of the {sensor.key.replace('_', ' ')}.", "s/s", (0, 5))
    radar = [Dependency(radar=("both", "turret"))] if sensor.needs_turret_radar else []
    teams = [_TEAMS] if sensor.needs_teams else []
    switch = setting_field("Senses", sensor.description)
    return {
        sensor.key: (Annotated[bool, switch, *radar, *teams], sensor.enabled_by_default),
        f"{sensor.key}_cost": (
            Annotated[float, cost, Dependency(**{sensor.key: (True,)}), _COSTS, *teams],
            sensor.default_cost,
        ),
    }


if TYPE_CHECKING:
    _Sensors = ValidatedModel
else:
    _Sensors = create_model(
        "_Sensors", __base__=ValidatedModel, **dict(chain(*(_make_sensor_fields(sensor).items() for sensor in SENSORS)))
    )


class Settings(_Sensors):
    """The rules of the world, the fitness function, and the parameters of the evolutionary algorithm."""

    tanks: Annotated[int, setting_field("World", "Number of tanks in one match.", "tanks", (2, MAX_TANKS))] = 8
    team_size: Annotated[
        int, setting_field("World", "Tanks per team; a match has 2 to 8 teams.", "tanks", (1, MAX_TANKS // 2))
    ] = 1
    friendly_fire: Annotated[
        bool, setting_field("World", "Shells hit allies; if false, they pass through."), _TEAMS
    ] = True
    life: Annotated[float, setting_field("World", "Initial life or energy; doubled with two sides.", "s", (1, 300))] = (
        30
    )
    time_limit: Annotated[
        float, setting_field("World", "Maximum match length; survivors then rank by life.", "s", (1, 600))
    ] = 120
    hit_credit: Annotated[
        float, setting_field("World", "Life that the attacker gains per hit.", "s", (0, 30)), _TIME_DRAIN
    ] = 3
    hit_debit: Annotated[
        float, setting_field("World", "Life or energy that the target loses per hit.", "s", (0, 30))
    ] = 5

    # The bounds keep a tank's step below its radius, so that it cannot pass a wall, and shells faster than tanks.
    acceleration_time: Annotated[
        float, setting_field("Physics", "Time for a tread to reach full speed; 0 is instant.", "s", (0, 2))
    ] = 0.1
    turret_acceleration_time: Annotated[
        float, setting_field("Physics", "Time for the turret to reach full speed; 0 is instant.", "s", (0, 2))
    ] = 0.2
    speed: Annotated[float, setting_field("Physics", "Full forward speed of a tank.", "units/s", (15, 180))] = 90
    turn_rate: Annotated[
        float, setting_field("Physics", "Turn rate of a chassis with opposed treads.", "degrees/s", (15, 720))
    ] = 126.5625
    turret_turn_rate: Annotated[
        float, setting_field("Physics", "Full turn rate of a turret.", "degrees/s", (15, 720))
    ] = 126.5625
    shell_speed: Annotated[float, setting_field("Physics", "Speed of a shell.", "units/s", (240, 1800))] = 360
    reload_time: Annotated[float, setting_field("Physics", "Minimum time between shots.", "s", (0.1, 10))] = 0.8

    economy: Annotated[
        Literal["time", "taxed", "energy"],
        setting_field("Energy", "What drains life: time, time plus costs, or costs only."),
    ] = "time"
    free_energy: Annotated[
        float,
        setting_field("Energy", "Initial energy in the environment.", "s per tank", (0, 300)),
        _ENERGY,
        Dependency(harvest=GreaterThan(0), replacement=("steady",)),
    ] = 10
    harvest: Annotated[
        float, setting_field("Energy", "Fraction of the free energy that the tanks collect.", "per s", (0, 1)), _ENERGY
    ] = 0.02
    move_cost: Annotated[float, setting_field("Energy", "Cost of running both treads.", "s/s", (0, 20)), _COSTS] = 3
    turn_cost: Annotated[float, setting_field("Energy", "Cost of turning the turret.", "s/s", (0, 20)), _COSTS] = 1
    shot_cost: Annotated[float, setting_field("Energy", "Cost of a shot.", "s", (0, 20)), _COSTS] = 5

    fittings: Annotated[
        Literal["standard", "chosen"],
        setting_field("Energy", "Charge radar, alarm and tracker to all tanks, or only to those that read them."),
        Dependency(economy=("taxed", "energy"), radar_limit=("charged",)),
    ] = "standard"

    radar: Annotated[
        Literal["both", "chassis", "turret", "none"], setting_field("Radar", "Which radar cones are enabled.")
    ] = "both"
    radar_shape: Annotated[
        Literal["evolved", "fixed"],
        setting_field("Radar", "Use each brain's own cones, or one fixed cone for all."),
        _RADAR,
    ] = "evolved"
    radar_field: Annotated[
        float, setting_field("Radar", "Field of view of a fixed cone.", "degrees", (6, 180)), _RADAR, _FIXED
    ] = 60
    radar_range: Annotated[
        float, setting_field("Radar", "Range of a fixed cone.", "units", (40, 800)), _RADAR, _FIXED
    ] = 300
    radar_limit: Annotated[
        Literal["capped", "charged"],
        setting_field("Radar", "Cap an evolved cone's area, or charge any cone by area."),
        _RADAR,
    ] = "capped"
    radar_blocked: Annotated[bool, setting_field("Radar", "Walls block radar."), _RADAR] = True
    radar_cost: Annotated[
        float,
        setting_field("Radar", "Cost of a cone; if charged, of one at the area cap.", "s/s", (0, 5)),
        _RADAR,
        Dependency(economy=("taxed", "energy"), radar_limit=("charged",)),
    ] = 0.1

    brain: Annotated[Literal["rules", "trees"], setting_field("Control", "Brain type of the initial population.")] = (
        "rules"
    )
    choose: Annotated[
        ConflictResolution, setting_field("Control", "Conflict resolution: which matching rules fire."), _RULES
    ] = "all"
    actions: Annotated[ActionMode, setting_field("Control", "Actions last one tick, or until a rule clears them.")] = (
        "momentary"
    )
    unmatched: Annotated[UnmatchedMode, setting_field("Control", "Action when no rule matches."), _RULES] = "nothing"
    vocabulary: Annotated[
        Literal["words", "bits"],
        setting_field("Control", "Mutate macro actions in mirrored pairs, or single bits."),
        _RULES,
    ] = "words"
    conditions: Annotated[
        int,
        setting_field("Control", "Maximum number of conditions in a new rule.", "bits", (1, 32)),
        _RULES,
        _BITS,
    ] = 2
    max_rules: Annotated[
        int, setting_field("Control", "Maximum number of rules or nodes in an evolved brain.", "", (1, 1024))
    ] = 32

    score: Annotated[
        ScoreName, setting_field("Evolution", "Fitness function that ranks the tanks of a match."), _NO_LEAGUE
    ] = "survival"
    replacement: Annotated[
        Literal["rounds", "steady"],
        setting_field("Evolution", "Generational, or steady-state: replace each tank when it dies."),
    ] = "rounds"
    population: Annotated[int, setting_field("Evolution", "Population size.", "tanks", (2, MAX_POPULATION))] = 256
    rounds: Annotated[int, setting_field("Evolution", "Matches per tank in each generation.", "rounds", (1, 32))] = 1
    rotation: Annotated[bool, setting_field("Evolution", "Cycle through 27 maps, one per generation.")] = False
    islands: Annotated[
        int, setting_field("Evolution", "Number of separately evolving subpopulations.", "islands", (1, 1024))
    ] = 1
    migration: Annotated[
        int,
        setting_field("Evolution", "Interval between migrations among islands.", "generations", (1, 4096)),
        Dependency(islands=GreaterThan(1)),
    ] = 256

    selection: Annotated[SelectionName, setting_field("Breeding", "Parent selection method."), _ROUNDS] = "podium"
    breeders: Annotated[
        float,
        setting_field("Breeding", "Top fraction of the population that can be parents.", "", (0.01, 1)),
        _ROUNDS,
        _SAMPLED_SELECTION,
    ] = 1
    crossover: Annotated[
        CrossoverName,
        setting_field("Breeding", "Crossover operator."),
        _ROUNDS,
        _SAMPLED_SELECTION,
        Dependency(crossover_rate=GreaterThan(0)),
    ] = "none"
    crossover_rate: Annotated[
        float,
        setting_field("Breeding", "Fraction of offspring made by crossover.", "", (0, 1)),
        _ROUNDS,
        _SAMPLED_SELECTION,
        _CROSSOVER,
    ] = 0.5
    mutation_rate: Annotated[
        float, setting_field("Breeding", "Fraction of offspring that are mutated.", "", (0, 1))
    ] = 0.5
    mutations: Annotated[
        int,
        setting_field("Breeding", "Mutations per mutated offspring; a mean if vocabulary=words.", "edits", (1, 20)),
        _MUTATION,
    ] = 1
    mutable: Annotated[
        Literal["all", "timings", "driving", "gunnery"],
        setting_field(
            "Breeding", "What mutates in a tree: all, its timings, or one module's actions in its last subtree."
        ),
        Dependency(brain=("trees",)),
    ] = "all"
    parsimony: Annotated[
        float,
        setting_field(
            "Breeding",
            "Size penalty. In a league, 0.005 times this for every gene; otherwise this many standard deviations of "
            "fitness, divided by max_rules, for each gene above half of max_rules.",
            "",
            (0, 10),
        ),
        _ROUNDS,
    ] = 0

    race_games: Annotated[
        float,
        setting_field("League", "Duels per tank in a race's first rung, at generation 0.", "duels", (1, 64)),
        _LEAGUE,
    ] = 2
    race_growth: Annotated[
        int,
        setting_field("League", "Interval in which races grow by their initial length.", "generations", (1, 100_000)),
        _LEAGUE,
    ] = 130
    training_life: Annotated[
        float, setting_field("League", "Factor on life and time_limit in training matches.", "", (0.1, 1)), _LEAGUE
    ] = 0.5
    penalty_start: Annotated[
        int,
        setting_field("League", "When penalties start; they are whole by twice that.", "generations", (0, 10_000)),
        _LEAGUE,
    ] = 40
    archive_rate: Annotated[
        float, setting_field("League", "Fraction of opponents that are past leaders.", "", (0, 1)), _LEAGUE
    ] = 0.6
    handicap_rate: Annotated[
        float, setting_field("League", "Fraction of opponents that lose some sensors.", "", (0, 1)), _LEAGUE
    ] = 0.25
    screening: Annotated[
        bool, setting_field("League", "Discard offspring that act like a parent or a sibling."), _LEAGUE
    ] = True

    roaming: Annotated[
        float, setting_field("Style", "Fitness weight of movement and map coverage.", "", (0, 10)), _STYLE
    ] = 1
    marksmanship: Annotated[
        float, setting_field("Style", "Fitness weight of avoiding blind shots.", "", (0, 10)), _STYLE
    ] = 1
    aggression: Annotated[
        float, setting_field("Style", "Fitness weight of a hit dealt, relative to one taken.", "", (0, 10)), _STYLE
    ] = 1
    smoothness: Annotated[
        float, setting_field("Style", "Fitness weight of avoiding collisions and jitter.", "", (0, 10)), _STYLE
    ] = 1
    styles: NamedStyles = BUILT_IN_STYLES
    wishes: PreferenceWeights = PreferenceWeights()

    @property
    def algorithm_name(self) -> str:
        """The name by which `get_algorithm` finds the algorithm. Steady-state replacement overrides `selection`."""
        return self.selection if self.replacement == "rounds" else self.replacement

    @property
    def has_niches(self) -> bool:
        """Whether the population has one niche for each of `styles`, so that `lineage_id` is an index into them."""
        return self.algorithm_name == "league"

    @property
    def side_count(self) -> int:
        """The number of teams in one match, or of tanks in a free-for-all."""
        return min(max(self.tanks // self.team_size, 2), MAX_TEAMS) if self.team_size > 1 else self.tanks

    @property
    def player_count(self) -> int:
        """The number of tanks in one match, after rounding `tanks` to whole teams."""
        return self.side_count * self.team_size

    def has_sensor(self, sensor: str) -> bool:
        """Return whether the optional sensor with the key `sensor` is enabled."""
        return bool(getattr(self, sensor))

    def with_changes(self, **changes: Any) -> Settings:
        """Return a validated copy with `changes` applied, or raise `InputError`."""
        settings = Settings.from_mapping(self.model_dump() | changes, "settings")
        return settings.mark_explicit([*self.model_fields_set, *map(normalize_key, changes)])

    def mark_explicit(self, keys: Iterable[str]) -> Settings:
        """Return an equal copy whose `model_fields_set` is `keys`: those set by the caller rather than by a preset."""
        return Settings.model_construct(set(keys), **dict(self))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for key, rounded in compute_rounded_values(vars(self)).items():
            raise ValueError(
                f"{key} must be a multiple of 1/{STEPS_PER_UNIT[key]:,} s, got {getattr(self, key):g}; "
                f"set {key}={rounded:g}"
            )
        for key in "acceleration_time", "turret_acceleration_time":
            if 0 < (seconds := getattr(self, key)) < MIN_ACCELERATION_TIME:
                raise ValueError(f"{key} must be 0 or at least {MIN_ACCELERATION_TIME} s, got {seconds:g}; set {key}=0")
        if self.population < (minimum := self.player_count * self.islands):
            raise ValueError(
                f"population must be at least {minimum} to fill one match on each island, got {self.population}; "
                f"set population={minimum} or more"
            )
        if self.has_niches and self.population < (minimum := len(self.styles) * self.islands):
            raise ValueError(
                f"population must be at least {minimum} to fill every style on each island, got {self.population}; "
                f"set population={minimum} or more"
            )
        if self.replacement == "steady" and self.team_size > 1:
            raise ValueError(
                f"team_size must be 1 with replacement=steady, got {self.team_size}; set replacement=rounds"
            )
        if self.replacement == "steady" and self.rounds > 1:
            raise ValueError(f"rounds must be 1 with replacement=steady, got {self.rounds}; set rounds=1")
        if (gene_count := self.population * self.max_rules) > MAX_POPULATION_GENES:
            raise ValueError(
                f"population × max_rules is {gene_count:,}, over the limit of {MAX_POPULATION_GENES:,}; lower either"
            )
        return self


DEFAULT_SETTINGS = Settings()


def check_settings_and_seed(settings: object, seed: object) -> None:
    """Raise `InputError` unless `settings` is a `Settings` and `seed` is an integer."""
    if not isinstance(settings, Settings):
        raise InputError(f"settings: {str(settings)[:40]!r} is not a Settings; create one with arena.variant(name)")
    if not isinstance(seed, Integral):
        raise InputError(f"seed: {str(seed)[:40]!r} is not a whole number; pass an int")


class SettingInfo(NamedTuple):
    """The metadata of one setting, for panels and tables."""

    key: str
    value_type: Any
    default: Any
    group: str
    description: str
    unit: str
    choices: tuple[str, ...]
    minimum: float
    maximum: float
    dependencies: tuple[Dependency, ...]

    @property
    def allowed_text(self) -> str:
        """The allowed range or choices, as text."""
        if self.value_type in (int, float):
            return f"{self.minimum:,g} to {self.maximum:,g} {self.unit}".strip()
        return ", ".join(self.choices or ("true", "false"))

    def get_unmet_dependencies(self, settings: Settings) -> list[Dependency]:
        """Return the dependencies that `settings` does not satisfy. If there are any, this setting has no effect."""
        return [dependency for dependency in self.dependencies if not dependency.is_satisfied(settings)]


@cache
def list_settings() -> list[SettingInfo]:
    """Return the metadata of every scalar setting, ordered by group."""
    settings = []
    for key, field in Settings.model_fields.items():
        extra: Any = field.json_schema_extra
        if extra is None:  # styles and wishes are tables, which only a file can give
            continue
        texts = extra["group"], field.description or "", extra["unit"], Settings.get_choices(key)
        dependencies = tuple(item for item in field.metadata if isinstance(item, Dependency))
        minimum, maximum = extra["bounds"]
        settings.append(SettingInfo(key, field.annotation, field.default, *texts, minimum, maximum, dependencies))
    return sorted(settings, key=lambda setting: _GROUPS.index(setting.group))
