"""Parsing and formatting rules as text, such as `hungry !tired -> eat !sleep`."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from classifier.jit import RuleArray

_ARROW = "->|→"


class NotationError(ValueError):
    """Text that cannot be parsed as a rule, or a rule that cannot be formatted."""


def suggest_spelling(name: str, valid_names: Iterable[str]) -> str:
    """Return an error's remedy for the unknown `name`: the closest of `valid_names`, or else all of them."""
    spellings = {valid_name.lower(): valid_name for valid_name in valid_names}
    if close_matches := difflib.get_close_matches(name[:100].lower(), spellings, n=1):
        return f"did you mean {spellings[close_matches[0]]!r}?"
    return f"use one of: {', '.join(spellings.values())}"


class Notation:
    """Parses and formats rules over at most `width` bit `names`, lowest bit first. Letter case is ignored.

    Each of `macro_actions` names an action mask and value, and is written wherever it matches exactly.
    `hints` gives the suggestions for unknown names whose closest spelling would be misleading.
    """

    def __init__(
        self,
        names: Sequence[str],
        width: int = 32,
        macro_actions: Mapping[str, tuple[int, int]] | None = None,
        hints: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.names = tuple(names)
        self.macro_actions = dict(macro_actions or {})
        self._bits = {name.lower(): 1 << bit for bit, name in enumerate(names)}
        self._macros = {name.lower(): pattern for name, pattern in self.macro_actions.items()}
        self._hints = {name.lower(): suggestions for name, suggestions in (hints or {}).items()}
        if invalid := [name for name in names if name.split() != [name] or re.search(f"[!,]|{_ARROW}", name)]:
            raise ValueError(f"bit names must have no spaces, commas, '!' or '->', got {invalid[0][:40]!r}")
        if not len(self._bits) == len(names) <= width:
            raise ValueError(f"give at most {width} different bit names, got {len(names)} ({len(self._bits)} distinct)")

    def parse_rule(self, text: str) -> tuple[int, int, int, int]:
        """Return the condition mask, condition value, action mask and action value of the rule in `text`."""
        if len(sides := re.split(_ARROW, text)) != 2:
            raise NotationError(f"a rule needs exactly one '->', got {len(sides) - 1}; write 'conditions -> actions'")
        return (*self.parse_bits(sides[0]), *self.parse_bits(sides[1], actions=True))

    def parse_all(self, lines: Iterable[str]) -> RuleArray:
        """Return an (n, 4) array with a rule for each of `lines`: uint32, or int64 if there are over 32 bit names."""
        dtype = np.uint32 if len(self.names) <= 32 else np.int64
        return np.array([self.parse_rule(line) for line in lines], dtype).reshape(-1, 4)

    def parse_bits(self, text: str, actions: bool = False) -> tuple[int, int]:
        """Return the mask and value of `text`, which is one side of a rule. `actions` allows macro actions."""
        mask = value = 0
        term_masks: dict[str, int] = {}
        tokens = iter(text.replace("!", " ! ").replace(",", " ").split())
        for token in tokens:
            name = next(tokens, "") if token == "!" else token
            term_mask, term_value = self._parse_term(name, token == "!", actions)
            term = f"!{name}" if token == "!" else name
            if conflicting_bits := mask & term_mask & (value ^ term_value):
                earlier_term = next(other for other, other_mask in term_masks.items() if other_mask & conflicting_bits)
                raise NotationError(f"{earlier_term!r} and {term!r} conflict; keep one of the two")
            mask, value = mask | term_mask, value | term_value
            term_masks[term] = term_mask
        return mask, value

    def _parse_term(self, name: str, is_negated: bool, actions: bool) -> tuple[int, int]:
        """Return the mask and value of the bit or macro action `name`."""
        if name in ("", "!"):
            raise NotationError("'!' must be followed by a bit's name, as in '!name'")
        if bit := self._bits.get(name.lower()):
            return bit, 0 if is_negated else bit
        if (pattern := self._macros.get(name.lower())) is None:
            raise NotationError(f"no bit is called {name[:40]!r}; {self._suggest_name(name, actions)}")
        if not actions:
            raise NotationError(f"{name!r} is an action; as a condition, write it as {self.format_bits(*pattern)!r}")
        if is_negated:
            # A pattern is (mask, value). Suggest the other macro actions that write the same mask.
            others = (key for key, other in self.macro_actions.items() if other[0] == pattern[0] and other != pattern)
            raise NotationError(f"{name!r} cannot be turned off; use one of: {', '.join(others)}")
        return pattern

    def _suggest_name(self, unknown_name: str, actions: bool) -> str:
        """Return an error's remedy for `unknown_name`: its valid hints, or else the closest spelling."""
        valid_names = [*self.names, *(self.macro_actions if actions else ())]
        if hints := [hint for hint in self._hints.get(unknown_name.lower(), ()) if {*hint.split()} <= {*valid_names}]:
            return f"did you mean {' or '.join(map(repr, hints))}?"
        return suggest_spelling(unknown_name, valid_names)

    def format_rule(self, rule: Iterable[int]) -> str:
        """Return the text of `rule`, which has four integers in the order of `parse_rule`."""
        mask, value, action_mask, action_value = map(int, rule)
        return f"{self.format_bits(mask, value)} -> {self.format_bits(action_mask, action_value, True)}".strip()

    def format_bits(self, mask: int, value: int, actions: bool = False) -> str:
        """Return the bits of `value` under `mask` as one side of a rule. `actions` allows macro actions."""
        if mask >> len(self.names):
            raise NotationError(f"bit {mask.bit_length() - 1} has no name; give the notation more names")
        terms = {}  # by lowest bit
        for name, (macro_mask, macro_value) in self.macro_actions.items() if actions else ():
            if (mask & macro_mask, value & macro_mask) == (macro_mask, macro_value):
                terms[macro_mask & -macro_mask] = name
                mask &= ~macro_mask
        for index, name in enumerate(self.names):
            if mask & (bit := 1 << index):
                terms[bit] = name if value & bit else f"!{name}"
        return " ".join(terms[bit] for bit in sorted(terms))
