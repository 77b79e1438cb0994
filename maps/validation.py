"""Reading and validating user input (maps, brains and settings), with errors that locate the problem."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Never, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from classifier.notation import suggest_spelling

MAX_FILE_BYTES = 16_000_000
# The map limits admit the largest published grid, from Iron Harvest, which has 4,760 × 6,400 cells.
MAX_SIDE_LENGTH = 320_000  # units: 8,000 cells of the default size
MAX_SEGMENTS = 2_000_000
MAX_GRID_BYTES = 65_000_000
TOO_MANY_WALLS_MESSAGE = f"it has more than the limit of {MAX_SEGMENTS:,} wall segments; simplify or crop it"

StrictFloat = Annotated[float, Field(strict=True)]

# C0 and C1 controls, line and paragraph separators, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(value: object) -> str:
    """Return `str(value)` as one line, with each control character written as its Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


class InputError(ValueError):
    """Invalid input. The message names the file, the location and the remedy.

    Each argument is one line of the message, so a file name that contains a newline cannot add a line.
    """

    def __str__(self) -> str:
        return "\n".join(map(escape_control_characters, self.args))


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of `path`. Raises InputError if it is unreadable or larger than `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a readable file") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // 10**6} MB; use a smaller file")
    return content


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the UTF-8 text of `path`, of at most `max_bytes`, without a byte order mark, or raise InputError."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text; save the file as UTF-8") from None


def read_toml(path: Path, max_bytes: int = MAX_FILE_BYTES) -> dict[str, Any]:
    """Return the TOML document at `path`, of at most `max_bytes`, or raise InputError."""
    lines = read_text(path, max_bytes).splitlines()
    try:
        return tomllib.loads("\n".join(lines))
    except ValueError as error:
        location = re.search(r"at line (\d+)", str(error))  # quoting the line reveals invisible characters
        quote = f" in {lines[int(location[1]) - 1][:80]!r}" if location else ""
        raise InputError(f"{path}: {error}{quote}; correct the TOML there") from None
    except RecursionError:
        raise InputError(f"{path}: brackets are nested hundreds deep; remove the extra ones") from None


def normalize_key(key: str) -> str:
    """Return `key` stripped, in lower case, and with underscores for hyphens."""
    return key.strip().lower().replace("-", "_")


class ValidatedModel(BaseModel):
    """An immutable model that raises InputError. Keys and choices ignore case, and unknown ones get a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, *positional: Never, **values: Any) -> None:
        """Validate the keyword arguments `values`. Any `positional` argument raises InputError."""
        name = type(self).__name__
        if positional:
            example = ", ".join(f"{key}=..." for key in list(type(self).model_fields)[: len(positional)])
            raise InputError(
                f"{name} takes only keyword arguments, got {len(positional)} positional; "
                f"name each one, as in {name}({example})"
            )
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _to_input_error(error, name, is_python_call=True) from None

    # Without this flag, pydantic builds nested models through __init__, and their errors lose their location.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any], source: object) -> Self:
        """Return the model of `values`, or raise an InputError that names `source` and the first five errors."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _to_input_error(error, source) from None

    @classmethod
    def get_choices(cls, key: str) -> tuple[str, ...]:
        """Return the valid values of the field `key` if it is a Literal, or else ()."""
        annotation = cls.model_fields[key].annotation
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @model_validator(mode="before")
    @classmethod
    def _normalize_values(cls, values: Any) -> Any:
        """Return `values` with normalized keys and choices. Raises ValueError for an unknown or repeated one."""
        if not isinstance(values, Mapping):
            return values
        normalized = {}
        for raw_key, value in values.items():
            key = normalize_key(raw_key)
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {raw_key[:40]!r}; {suggest_spelling(key, cls.model_fields)}")
            if key in normalized:
                raise ValueError(f"{key!r} is given twice; remove one")
            if choices := cls.get_choices(key):
                value = normalize_key(str(value)).replace("_", "-")
                if value not in choices:
                    raise ValueError(f"{key}: {value[:40]!r} is not a choice; {suggest_spelling(value, choices)}")
            normalized[key] = value
        return normalized


_MESSAGES_BY_ERROR_TYPE = {
    "missing": "a value is missing; add it",
    "tuple_type": "should be a list; put it in [brackets]",
    "model_type": "should be a table; write it as { key = value }",
}


def _to_input_error(error: ValidationError, source: object, is_python_call: bool = False) -> InputError:
    """Return the first five problems of `error`, a line each. Remedies are in TOML syntax unless `is_python_call`."""
    return InputError(*(f"{source}: {_format_error(details, is_python_call)}" for details in error.errors()[:5]))


def _format_error(details: Any, is_python_call: bool) -> str:
    """Format the `details` of one pydantic error as "location: problem (got value)"."""
    location = "".join(f", item {step + 1}" if isinstance(step, int) else f".{step}" for step in details["loc"])[1:]
    problem = _MESSAGES_BY_ERROR_TYPE.get(
        details["type"], details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    )
    problem = problem.replace("Tuple should", "should").replace(" after validation", "")
    if is_python_call and details["type"] == "model_type":
        expected = details["ctx"]["class_name"]
        problem = f"must be a {expected} or a dict, got {details['input']!r:.40}; pass {expected}(key=value, ...)"
    elif details["type"] != "value_error" and isinstance(details["input"], str | int | float):
        problem += f" (got {str(details['input'])[:40]!r})"
    return f"{location}: {problem}" if location else problem


def check_side_lengths(source: object, sides: Mapping[str, tuple[int, float]]) -> None:
    """Raise InputError, naming `source`, unless each (cell count, cell size) in `sides` gives a valid side length."""
    for key, (cell_count, cell_size) in sides.items():
        if not 0 < cell_count * cell_size <= MAX_SIDE_LENGTH:
            raise InputError(
                f"{source}: {key} {cell_count} is out of range; "
                f"with cells of this size use 1 to {int(MAX_SIDE_LENGTH / cell_size):,}, "
                "or put a smaller size after the file's name and a colon"
            )
