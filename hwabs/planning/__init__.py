"""Plans and profiles: the work, memory and estimated cycles of calls on tiled machines."""

from hwabs.planning.plan import Plan
from hwabs.planning.profile import Call, Profile
from hwabs.planning.step import Step
from hwabs.planning.tiles import PerTile, runs, share

__all__ = ["Call", "PerTile", "Plan", "Profile", "Step", "runs", "share"]
