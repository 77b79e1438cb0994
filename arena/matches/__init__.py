"""Matches among given brains: battles, duels and tournaments, with their metrics and replays."""

from arena.matches.battles import Battle, Policy, battle
from arena.matches.duels import DuelResult, duel, evaluate
from arena.matches.replay import Frames, Replay

__all__ = ["Battle", "DuelResult", "Frames", "Policy", "Replay", "battle", "duel", "evaluate"]
