"""Parses the rows of known.yaml."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from k3prov.plan import images
from k3prov.plan.issues.conditions import FIXED_FACTS, Condition, all_hold, is_subject
from k3prov.plan.launch import Launch
from k3prov.recipes.document import read_document

FILE = Path(__file__).parent / "known.yaml"
PREFIX_CACHE = "plan.prefix_cache"
Conditions = tuple[Condition, ...]


class AffectedVersions(NamedTuple):
    """The releases of vLLM that have an issue."""

    first: images.Release = (0, 0, 0)
    fixed: images.Release | None = None

    def include(self, build: str) -> bool | None:
        """None where the build does not tell."""
        oldest, exact = images.oldest_possible(build), images.release(build)
        if self.fixed and oldest and oldest >= self.fixed:
            return False
        if exact is None or exact[:2] > images.NEWEST_KNOWN:
            return None
        return exact >= self.first

    def __str__(self) -> str:
        first, fixed = (".".join(map(str, (release or ())[:2])) for release in self)
        if self.fixed:
            return f"from {first}, before {fixed}" if any(self.first) else f"before {fixed}"
        newest = ".".join(map(str, images.NEWEST_KNOWN))
        return f"{first} to {newest}" if any(self.first) else f"up to {newest}"


class Issue(NamedTuple):
    name: str
    happens: str
    sources: tuple[str, ...]
    when: Conditions = ()
    any: tuple[Conditions, ...] = ()
    unless: tuple[Conditions, ...] = ()
    vllm: AffectedVersions | None = None  # None where the version has no bearing
    pools_differ: str | None = None
    correct: dict[str, str | None] | None = None
    refuse: str | None = None  # the finding's id, as is `warn`
    warn: str | None = None
    found: str = ""
    need: str = ""
    fix: str = ""
    remove: str | None = None
    any_flag: Conditions = ()
    lacks: str | None = None

    def applies(self, launch: Launch) -> bool:
        """Also true where the build only may have the issue."""
        return (
            (not self.any_flag or bool(self.flags_at_fault(launch)))
            and all_hold(self.when, launch)
            and (self.vllm is None or self.vllm.include(launch.ctx.build) is not False)
            and (not self.any or any(all_hold(choice, launch) for choice in self.any))
            and not any(all_hold(exception, launch) for exception in self.unless)
        )

    def flags_at_fault(self, launch: Launch) -> str:
        """Those of `any_flag` that hold, as the launch spells them, and with a value that decides it."""
        present = [flag for flag in self.any_flag if flag.subject in launch.base_keys]
        return ", ".join(_spelled(launch, flag) for flag in present if flag.holds(launch))

    @property
    def explanation(self) -> str:
        return f"{self.happens.removesuffix('.')} ({', '.join(self.sources)})."


def _spelled(launch: Launch, condition: Condition) -> str:
    item = launch.find(condition.subject)
    if item is None:
        return condition.subject
    return item.label if condition.patterns == ("set",) else " ".join((item.label, *item.values[:1]))


_BY_KIND: dict[object, list[Issue]] = {}


@cache
def issues() -> dict[str, Issue]:
    return {name: _issue(name, row) for name, row in read_document(FILE).items()}


def issues_for(launch: Launch, names: Collection[str] = ()) -> Sequence[Issue]:
    """The rows of these names, or all that may apply, less the conditions that are known to hold.

    A large cluster has many hosts that are alike, and most rows are about other GPUs and layouts.
    """
    if names:
        return [issues()[name] for name in names]
    ctx, placement = launch.ctx, launch.placement
    kind = (ctx.family, ctx.precision, ctx.hardware, placement.pool, placement.link, launch.parallel)
    if kind not in _BY_KIND:
        _BY_KIND[kind] = [
            issue._replace(when=tuple(each for each in issue.when if each.subject not in FIXED_FACTS))
            for issue in issues().values()
            if all_hold((each for each in issue.when if each.subject in FIXED_FACTS), launch)
        ]
    return _BY_KIND[kind]


def prefix_cache_obstacle(launch: Launch) -> Issue | None:
    """The first row that says why the launch has no prefix caching."""
    rows = (issue for issue in issues_for(launch) if issue.warn == PREFIX_CACHE)
    return next((issue for issue in rows if issue.applies(launch)), None)


def _issue(name: str, row: dict[str, Any]) -> Issue:
    parsed: dict[str, Any] = {
        "sources": tuple(row["sources"]),
        "when": _conditions(row.get("when", {})),
        "any": tuple(map(_conditions, row.get("any", ()))),
        "any_flag": _conditions(row.get("any_flag", {})),
        "unless": tuple(map(_conditions, row.get("unless", ()))),
        "vllm": _versions(row["vllm"]) if "vllm" in row else None,
    }
    return Issue(name, **(row | parsed))


def _conditions(mapping: dict[str, str | list[str]]) -> Conditions:
    if unknown := [subject for subject in mapping if not is_subject(subject)]:
        raise ValueError(f"{FILE.name}: {unknown[0]} is no fact, flag or variable")
    return tuple(
        Condition(subject, (patterns,) if isinstance(patterns, str) else tuple(patterns))
        for subject, patterns in mapping.items()
    )


def _versions(text: str) -> AffectedVersions:
    match = re.fullmatch(r"all|(?:>=0\.(\d+))? ?(?:<0\.(\d+))?", text)
    if not (match and text):
        raise ValueError(f"{FILE.name}: {text!r} is no range of versions")
    return AffectedVersions((0, int(match[1] or 0), 0), (0, int(match[2]), 0) if match[2] else None)
