"""Plans and profiles: the work, memory and estimated cycles of calls on tiled machines."""

from hwabs.planning._plan import Plan
from hwabs.planning._profile import Call, Profile
from hwabs.planning._step import Step
from hwabs.planning._tiles import PerTile, runs, share

__all__ = ["Call", "PerTile", "Plan", "Profile", "Step", "runs", "share"]
