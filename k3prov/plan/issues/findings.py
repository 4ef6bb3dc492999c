"""The known issues that a launch still has, once the site rules have run."""

import re
from collections.abc import Sequence

from k3prov.common.findings import Finding
from k3prov.plan import images
from k3prov.plan.checks.base import Findings, fail, removal_fix, warn
from k3prov.plan.issues.conditions import values_of
from k3prov.plan.issues.rows import PREFIX_CACHE, Issue, issues, issues_for, prefix_cache_obstacle
from k3prov.plan.launch import Launch


def launch_issues(launch: Launch, *names: str) -> Findings:
    """The findings of the named rows, or of all rows."""
    for issue in issues_for(launch, names):
        if (issue.refuse or issue.warn) and not issue.pools_differ and issue.applies(launch):
            if issue.warn == PREFIX_CACHE and not _is_first_obstacle(issue, launch):
                continue
            found = re.sub(r"\{([^{}]+)\}", lambda subject: _shown(launch, subject[1]), issue.found)
            yield _finding(issue, launch, f"{issue.flags_at_fault(launch)} {found}".lstrip())


def _is_first_obstacle(issue: Issue, launch: Launch) -> bool:
    """A later row's advice to add the flag would ignore an earlier row's reason not to."""
    first = prefix_cache_obstacle(launch)
    return first is not None and first.name == issue.name


def pool_issues(heads: Sequence[Launch]) -> Findings:
    """`heads` are those of the prefill and decode engines."""
    for issue in issues().values():
        if issue.pools_differ and heads and all(map(issue.applies, heads)):
            values = {_shown(head, issue.pools_differ): head.placement.pool for head in heads}
            if len(values) > 1:
                each = " and ".join(f"{value} in {pool}" for value, pool in values.items())
                yield _finding(issue, heads[0], f"{issue.found}: {each}")


def frontend_limits(launches: Sequence[Launch]) -> str | None:
    """A sentence on the APIs that the frontend lacks, and on how to get them."""
    rows = [issue for issue in issues().values() if issue.lacks]
    lacking = [(issue, launch) for issue in rows for launch in launches if issue.applies(launch)]
    if not lacking:
        return None
    certain = all(issue.vllm is None or issue.vllm.include(launch.ctx.build) for issue, launch in lacking)
    *others, last = dict.fromkeys(str(issue.lacks) for issue, _ in lacking)
    apis = f"{', '.join(others)} and {last}" if others else last
    return f"Rust, which {'lacks' if certain else 'may lack'} {apis}. {lacking[0][0].fix}"


def _shown(launch: Launch, subject: str) -> str:
    return next(iter(values_of(launch, subject)), "none")


def _finding(issue: Issue, launch: Launch, found: str) -> Finding:
    advice = [removal_fix(launch, issue.remove) if issue.remove else "", issue.fix, issue.explanation]
    uncertain = issue.vllm is not None and issue.vllm.include(launch.ctx.build) is None
    if uncertain:
        lead = "This is only a warning" if issue.refuse else "This may not apply"
        reason = images.why_uncertain(launch.ctx.build)
        advice.append(f"{lead}: it holds for vLLM {issue.vllm}, and {reason}.")
    severity = fail if issue.refuse and not uncertain else warn
    return severity(issue.refuse or issue.warn or "", found, issue.need, " ".join(filter(None, advice)))
