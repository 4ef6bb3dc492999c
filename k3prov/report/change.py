"""The reports of a rollout: the request for consent, the diff, the order, and the result."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from k3prov.common import paths
from k3prov.common.text import engine_title, listed, paragraphs
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.drain import DrainResult
from k3prov.ops.deploy.failure import Failure
from k3prov.ops.deploy.model import Rollout
from k3prov.report import CONSENT_HINT, DONE, FAILED, Report, failure_report
from k3prov.report.findings import RECORDED

# The state and the watchdogs' files only repeat what the units say.
_NOT_SHOWN = (paths.DEPLOYMENT_FILE, *map(paths.service_folder, (paths.WATCHDOG, paths.PROXY_WATCHDOG)))
_OUTAGE_HINT = (
    "Bring another engine back first. Or, to go ahead, pass --yes --allow-outage (under ansible-playbook, "
    "-e k3prov_yes=true -e k3prov_allow_outage=true)."
)


@dataclass(frozen=True)
class FailedRollout:
    """A rollout that failed, and its rollback."""

    failures: Sequence[Failure]
    batch: int | None  # the last that began
    rollback: Rollout | None = None
    rollback_failures: Sequence[Failure] = ()
    rollback_refusal: str | None = None
    untouched: bool = False  # the batch failed before it changed anything


def diff_text(before: Mapping[str, Deployed], rollout: Rollout) -> str:
    lines: list[str] = []
    for host, diff in rollout.diffs.items():
        for path, text in (diff.write | dict.fromkeys(diff.delete, "")).items():
            if not path.startswith(_NOT_SHOWN):
                name, old = f"{host}:{path}", before[host].files.get(path, "").splitlines()
                lines += difflib.unified_diff(old, text.splitlines(), name, name, lineterm="", n=1)
        lines += [f"{host}:{path} changes; its values are not shown" for path in diff.secrets]
    return "\n".join(lines)


def order_text(rollout: Rollout) -> str | None:
    """How the engines that serve now would be taken down."""
    batches = [batch for batch in rollout.batches if batch.interrupts and batch.engines]
    if len(batches) > 1:
        how = "each drained first" if all(batch.drains for batch in batches) else "not drained"
        canary = next(
            (
                f" {engine_title(batch.canary)} must pass smoke first."
                for batch in rollout.batches
                if batch.canary
            ),
            "",
        )
        return f"One at a time, {how}: {listed((batch.title for batch in batches), most=8)}.{canary}"
    if batches and len(batches[0].engines) > 1:
        return f"{batches[0].title} restart together, and the endpoint is down until they have loaded."
    return None


def dropped_requests_text(drained: Mapping[str, DrainResult]) -> str:
    return "\n".join(
        f"Requests dropped on {host}: {result.text}." for host, result in drained.items() if result.dropped
    )


def launched_engines(rollout: Rollout) -> list[str]:
    batches = (
        batch for batch in rollout.batches if any("vllm" in diff.start for diff in batch.diffs.values())
    )
    return [engine for batch in batches for engine in batch.engines]


def risks_text(rollout: Rollout, now: str = "") -> str:
    lines = [f"This change would interrupt {listed(rollout.interrupts)}{now}."] if rollout.interrupts else []
    if rollout.last_engines:
        lines.append(
            f"No other engine of its pool can take the requests of {listed(rollout.last_engines)}: "
            "they are down or drained."
        )
    if rollout.cut_off:
        lines.append(
            f"{'It' if lines else 'This change'} would cut off {listed(rollout.cut_off, most=18)}, which "
            "this inventory does not have. If that is another deployment, give each its own k3prov_name."
        )
    return " ".join(lines)


def consent_report(
    before: Mapping[str, Deployed], rollout: Rollout, staged: bool | None = None, needs_outage: bool = False
) -> Report:
    progress = "It is staged and pinned, and no service was changed." if staged else "No host was changed."
    message = paragraphs(
        f"{risks_text(rollout, ', now running')} {progress}",
        diff_text(before, rollout),
        order_text(rollout),
        _OUTAGE_HINT if needs_outage else CONSENT_HINT,
    )
    risks = {"cut_off": rollout.cut_off, "last_engines": rollout.last_engines}
    return failure_report(message, needs_yes=True, interrupts=rollout.interrupts, **risks)


def refusal_report(inventory: Inventory, why: str, unread: Mapping[str, str]) -> Report:
    notes = (_unread_text(unread), RECORDED if inventory.recorded else None)
    return failure_report(paragraphs(f"{why} No host was changed.", *notes), errors=dict(unread))


def change_report(
    goal: str,
    inventory: Inventory,
    rollout: Rollout,
    done: bool,
    before: Mapping[str, Deployed] | None,
    drained: Mapping[str, DrainResult],
    unread: Mapping[str, str],
    changes: Sequence[str] = (),
) -> Report:
    """The report of a restart, rollback or trial. `before` is given where the difference is to be shown."""
    engines = launched_engines(rollout)
    what = listed(map(engine_title, engines)) or listed(h for h, diff in rollout.diffs.items() if diff)
    unread = {host: why for host, why in unread.items() if host not in inventory.groups.get("spare", ())}
    missed = unread if goal in ("restart", "rollback") and not inventory.options.only_engine else {}
    did, would = ("Restarted", "restart") if goal == "restart" else ("Rolled back", "be rolled back")
    if not done:
        headline = f"{what or 'Nothing'} would {would}. Nothing was changed."
    elif goal == "trial":
        headline = f"Launched {what}."
    else:
        headline = f"{did} {what}." if what else "The hosts are on their last good launch."
    reminder = "The inventory may still ask for what was undone: `k3prov apply --check --diff` shows it."
    revision = max(rollout.rollback_to.values(), default=None)
    target = f"{'Went' if done else 'It would go'} back to revision {revision}{':' if changes else '.'}"
    text = paragraphs(
        diff_text(before, rollout) if before else None,
        None if revision is None else "\n  ".join((target, *changes)),
        None if done else order_text(rollout),
        risks_text(rollout) if rollout.last_engines and not done else None,
        dropped_requests_text(drained),
        _unread_text(unread),
        RECORDED if inventory.recorded else None,
        headline + (f"\n{reminder}" if done and goal == "rollback" else ""),
    )
    document = {
        "ok": not missed,
        "changed": rollout.changes and not inventory.recorded,
        "revision": revision,
        "changes": changes,
        "engines": engines,
        "interrupts": rollout.interrupts,
        "errors": dict(unread),
    }
    return Report(FAILED if missed else DONE, headline, text, document)


def failed_report(goal: str, rollout: Rollout, failed: FailedRollout) -> Report:
    first = next((failure for failure in failed.failures if failure.document), failed.failures[0])
    texts = dict.fromkeys(failure.text for failure in failed.failures)
    rolled_back = failed.rollback is not None and not failed.rollback_failures
    finished = [engine for batch in rollout.batches[: failed.batch or 0] for engine in batch.engines]
    later = rollout.batches[failed.batch + 1 :] if failed.batch is not None else ()
    untouched = [engine for batch in later for engine in batch.engines]
    summary = [
        _current_state_text(goal, rollout, failed) if first.owns_hosts or failed.batch is None else None,
        f"Changed before that, and serving: {listed(map(engine_title, finished))}." if finished else None,
        "`k3prov rollback` rolls those back too." if finished and goal == "present" and rolled_back else None,
        f"Not touched: {listed(map(engine_title, untouched))}." if untouched else None,
    ]
    text = paragraphs(*texts, "\n".join(filter(None, summary)))
    document = {"ok": False, "error": first.headline, "causes": []} | first.document
    document |= {"rolled_back": rolled_back, "changed_engines": finished}
    if failed.rollback_failures:
        document["rollback_error"] = failed.rollback_failures[0].headline
    return Report(FAILED, first.headline, text, document)


def _current_state_text(goal: str, rollout: Rollout, failed: FailedRollout) -> str:
    if failed.batch is None:
        return "No service was changed."
    title = rollout.batches[failed.batch].title
    if failed.untouched:
        return f"The services of {title} were not changed."
    if failed.rollback_failures:
        return f"The rollback failed too. {failed.rollback_failures[0].summary}"
    if failed.rollback:
        return f"Rolled back: the last good launch serves again on {title}."
    why = f"A rollback is not possible. {failed.rollback_refusal} " if failed.rollback_refusal else ""
    again = f"{goal} again" if goal in ("restart", "drain") else "apply again"
    return (
        f"{why}The services of {title} are left as they are. Any that were started may still be loading.\n"
        f"Correct the cause and {again}. `k3prov restart` restarts the launch, and `k3prov down` stops it."
    )


def _unread_text(unread: Mapping[str, str]) -> str:
    return "\n".join(f"{host} was left out: {why}." for host, why in unread.items())
