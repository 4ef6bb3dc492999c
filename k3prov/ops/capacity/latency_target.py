"""The limits of `--ttft` and `--tpot`, and the loads that meet them."""

from collections.abc import Iterable
from dataclasses import dataclass

from k3prov.ops.capacity.curve import LoadResult

PERCENTILE = 99


@dataclass(frozen=True)
class LatencyTarget:
    ttft_s: float | None = None
    tpot_s: float | None = None

    def __bool__(self) -> bool:
        return self.ttft_s is not None or self.tpot_s is not None

    def met_by(self, load: LoadResult) -> bool:
        """A load with a failed request, or without the figure, meets nothing."""
        pairs = ((load.ttft_p99_s, self.ttft_s), (load.tpot_p99_s, self.tpot_s))
        within = (value is not None and value <= limit for value, limit in pairs if limit is not None)
        return not (load.error or load.failed) and all(within)

    def highest(self, loads: Iterable[LoadResult]) -> int | None:
        return max((load.concurrency for load in loads if self.met_by(load)), default=None)
