"""Timing calls against each other."""

from hwabs.bench._race import Contestant, Timing, race
from hwabs.text import seconds_text

__all__ = ["Contestant", "Timing", "race", "seconds_text"]
