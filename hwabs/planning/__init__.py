"""Plans and profiles: which tile does what, in how much memory, for how many cycles."""

from hwabs.planning.plan import Plan
from hwabs.planning.profile import Call, Profile
from hwabs.planning.step import Step
from hwabs.planning.tiles import PerTile, runs, share

__all__ = ["Call", "PerTile", "Plan", "Profile", "Step", "runs", "share"]
