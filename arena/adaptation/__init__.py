"""Opponents that adapt to the player between matches: a difficulty ladder and an online genetic algorithm."""
