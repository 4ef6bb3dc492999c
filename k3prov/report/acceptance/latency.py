"""The sentences that name the highest load within `--ttft` and `--tpot`."""

from k3prov.report.acceptance import figures
from k3prov.report.acceptance.document import Document


def limits(document: Document) -> str:
    target, words = document["target"], {"ttft_s": "to the first token", "tpot_s": "per token"}
    parts = [f"{figures.seconds(target[key])} {text}" for key, text in words.items() if target[key]]
    return f"{' and '.join(parts)} at p{target['percentile']}"


def point_verdict(document: Document, point: Document) -> str | None:
    """None without a target, or where no load ran."""
    if not (document["target"] and point["loads"]):
        return None
    if not (best := point["highest_concurrency"]):
        return f"No load meets {limits(document)}."
    untried = " No higher load was tried." if best == point["loads"][-1]["concurrency"] else ""
    return f"The highest load that meets {limits(document)} is concurrency {best:,}.{untried}"


def run_verdict(document: Document) -> str | None:
    measured = [point for point in document["points"] if point["loads"]]
    if not (document["target"] and measured):
        return None
    if not any(point["highest_concurrency"] for point in measured):
        return f"No load meets {limits(document)}."
    highest = (
        f"{point['highest_concurrency'] or 'none'} at {figures.length(point['max_model_len'])}"
        for point in measured
    )
    return f"Highest concurrency within {limits(document)}: {', '.join(highest)}."
