"""What rows are measured by."""

from collections.abc import Hashable, Iterator, Set
from typing import Protocol

from .managers import Manager
from .trial import Trial

Figures = Iterator[tuple[str, float]]
"""Each figure's name and value, yielded as it is known, so that a later failure spares it."""


class Scenario(Hashable, Protocol):
    """One launch and what is done with it. Rows with equal scenarios share the launch."""

    def applies_to(self, manager: type[Manager]) -> bool: ...

    def measure(self, trial: Trial, wanted: Set[str]) -> Figures: ...
