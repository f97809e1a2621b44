"""The time that a command has left."""

import math
import time
from dataclasses import dataclass

from flint_cli.support.sharing import on_rank_zero


@dataclass(frozen=True)
class Deadline:
    """`end` is on the monotonic clock."""

    end: float = math.inf

    @property
    def is_set(self) -> bool:
        return self.end < math.inf

    def left(self) -> float:
        """Seconds, by the first process's clock, so that all decide alike."""
        return on_rank_zero(lambda: self.end - time.monotonic()) if self.is_set else math.inf

    def sooner(self, share: float) -> "Deadline":
        """One that leaves the rest of the time, beyond this `share` of it, for later work."""
        return Deadline(time.monotonic() + share * self.left())


NEVER = Deadline()
