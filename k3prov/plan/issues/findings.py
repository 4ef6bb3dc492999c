"""The known issues that a launch still has, once the site rules have run."""

import re
from collections.abc import Sequence

from k3prov.findings import Finding
from k3prov.plan import images
from k3prov.plan.checks.base import Findings, fail, undo, warn
from k3prov.plan.issues.conditions import values_of
from k3prov.plan.issues.rows import Issue, issues
from k3prov.plan.launch import Launch


def launch_issues(launch: Launch, *names: str) -> Findings:
    """Of the rows of these names, or of all."""
    for issue in map(issues().__getitem__, names) if names else issues().values():
        if (issue.refuse or issue.warn) and not issue.pools_differ and issue.applies(launch):
            found = re.sub(r"\{([^{}]+)\}", lambda subject: _shown(launch, subject[1]), issue.found)
            yield _finding(issue, launch, found)


def pool_issues(heads: Sequence[Launch]) -> Findings:
    """`heads` are those of the prefill and decode engines."""
    for issue in issues().values():
        if issue.pools_differ and heads and all(map(issue.applies, heads)):
            values = {_shown(head, issue.pools_differ): head.seat.pool for head in heads}
            if len(values) > 1:
                each = " and ".join(f"{value} in {pool}" for value, pool in values.items())
                yield _finding(issue, heads[0], f"{issue.found}: {each}")


def _shown(launch: Launch, subject: str) -> str:
    return next(iter(values_of(launch, subject)), "none")


def _finding(issue: Issue, launch: Launch, found: str) -> Finding:
    advice = [undo(launch, issue.remove) if issue.remove else "", issue.fix, issue.explanation]
    doubtful = issue.vllm is not None and issue.vllm.include(launch.job.build) is None
    if doubtful:
        lead = "This is only a warning" if issue.refuse else "This may not apply"
        advice.append(f"{lead}: it holds for vLLM {issue.vllm}, and {images.doubt(launch.job.build)}.")
    state = fail if issue.refuse and not doubtful else warn
    return state(issue.refuse or issue.warn or "", found, issue.need, " ".join(filter(None, advice)))
