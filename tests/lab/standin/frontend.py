"""What differs between vLLM's two frontends, and the data-parallel ranks behind one server."""

import json
import os
from collections import Counter

from .layout import Place
from .options import Options
from .scheduler import METRICS, Scheduler


class RankError(Exception):
    """The request named a rank that the server does not have. Its arguments are the status and the text."""


class Frontend:
    """Holds a scheduler for each rank that this host serves, by the rank's number in the whole engine."""

    def __init__(self, options: Options, place: Place) -> None:
        """Start idle."""
        self._old = os.environ.get("STANDIN_FRONTEND") == "rust"
        self._rust = self._old or bool(int(os.environ.get("VLLM_USE_RUST_FRONTEND", "0")))
        own = place.hybrid and options.number("--nnodes", 1) == 1
        ranks = place.ranks if own else range(options.number("--data-parallel-size", 1))
        self._ranks = {rank: Scheduler(options.number("--max-num-seqs", 1024)) for rank in ranks}

    @property
    def counts(self) -> dict[str, float]:
        """The counters, summed over the ranks."""
        total: Counter[str] = Counter()
        for scheduler in self._ranks.values():
            total.update(scheduler.figures())
        return dict(total)

    def scheduler(self, header: str | None) -> Scheduler:
        """Return the one that X-data-parallel-rank names, or else the first. The errors are vLLM's own."""
        ranks = self._ranks if self._rust else dict(enumerate(self._ranks.values()))
        rank = min(ranks) if header is None else int(header)
        if rank in ranks:
            return ranks[rank]
        if self._old:
            raise RankError(500, f"data parallel rank {rank} is out of range for {len(ranks)} engine(s)")
        if self._rust:
            raise RankError(400, "engine-core error")
        raise RankError(400, f"data_parallel_rank {rank} is out of range [0, {len(ranks)}).")

    def metrics(self, model: str) -> str:
        """Return the page for Prometheus."""
        figures = {rank: scheduler.figures() for rank, scheduler in self._ranks.items()}
        page = "".join(
            f'{metric}{{engine="{rank}",model_name={json.dumps(model)}}} {float(own.get(name, 0))}\n'
            for metric, name in METRICS.items()
            for rank, own in figures.items()
            if not (self._old and name == "iterations")
        )
        return page + "# EOF\n" * self._rust
