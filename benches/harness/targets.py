"""What procman's figure in a row is held to."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass

from .managers import Manager, Procman


class Bound(enum.Enum):
    AT_MOST = "≤"
    AT_LEAST = "≥"


@dataclass(frozen=True)
class Target:
    """A bound on procman's figure, or on its ratio to a peer's if one is named."""

    bound: Bound
    limit: float
    peer: type[Manager] | None = None

    def __str__(self) -> str:
        return f"{self.bound.value} {self.limit:g}{self.suffix}"

    @property
    def suffix(self) -> str:
        return f" \N{MULTIPLICATION SIGN} {self.peer.name}" if self.peer else ""

    def achieved(self, medians: Mapping[str, float]) -> float | None:
        """What is compared with the limit, or None if a figure for it is missing."""
        own = medians.get(Procman.name)
        reference = medians.get(self.peer.name) if self.peer else 1
        if own is None or reference is None:
            return None
        return own / reference if reference else math.inf

    def is_met_by(self, achieved: float) -> bool:
        return achieved <= self.limit if self.bound is Bound.AT_MOST else achieved >= self.limit


def at_most(limit: float, peer: type[Manager] | None = None) -> Target:
    return Target(Bound.AT_MOST, limit, peer)


def at_least(limit: float, peer: type[Manager] | None = None) -> Target:
    return Target(Bound.AT_LEAST, limit, peer)
