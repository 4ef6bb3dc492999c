"""Adds up the fit, which is one data-parallel rank's, over the engines of a pool."""

from collections.abc import Iterable, Sequence

from k3prov.plan.model import Fit, Totals


def totals_of(ranks: Sequence[tuple[Fit, int]]) -> Totals:
    """`ranks` has each fit, and the number of data-parallel ranks that have it."""

    def total(values: Iterable[int | None]) -> int | None:
        known = [value * count for value, (_, count) in zip(values, ranks, strict=True) if value is not None]
        return sum(known) if len(known) == len(ranks) else None

    fits = [fit for fit, _ in ranks]
    return Totals(
        context=min((fit.context for fit in fits if fit.context), default=None),
        requests=total(fit.requests and min(fit.requests, fit.max_num_seqs or fit.requests) for fit in fits),
        max_num_seqs=total(fit.max_num_seqs for fit in fits),
        kv_tokens=total(fit.kv_tokens for fit in fits),
    )
