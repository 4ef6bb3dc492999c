"""Writes the table in docs/reference/known-issues.md: python -m tools.issue_table"""

import re
from collections.abc import Iterator

from k3prov.plan.issues.conditions import Condition
from k3prov.plan.issues.rows import Conditions, Issue, issues
from tools.tables import DOCS, with_table

PAGE = DOCS / "reference" / "known-issues.md"
_REPOSITORIES = {
    "vllm": "vllm-project/vllm",
    "recipes": "vllm-project/recipes",
    "InferenceX": "SemiAnalysisAI/InferenceX",
}
_SWITCHES = {"set": "set", "unset": "not set", "on": "on", "off": "off"}
_WORDS = {
    "any_attention": "an attention backend",
    "attention": "attention backend",
    "block_over_batch": "a block larger than a batch",
    "cache_type": "KV cache type",
    "connector": "KV connector",
    "fits_with_prefixes": "room for the cached states",
    "gpu": "GPU",
    "serves_http": "HTTP server",
    "tp_spans_hosts": "TP between hosts",
    "user_sets": "you set",
    "verbatim": "`k3prov_verbatim`",
    "weights_path": "weights path",
    **{name: name.upper() for name in ("tp", "pp", "dep", "dcp")},
}


def table() -> str:
    rows = (
        f"| {_when(issue)} | {issue.happens} | {'. '.join(_actions(issue))} | {_sources(issue)} |\n"
        for issue in issues().values()
    )
    return "| When | What happens | k3prov | Source |\n|---|---|---|---|\n" + "".join(rows)


def page() -> str:
    return with_table(PAGE, "tools.issue_table", table())


def _when(issue: Issue) -> str:
    parts = [_all(issue.when), f"vLLM {issue.vllm}" if issue.vllm else "", ", or ".join(map(_all, issue.any))]
    parts += [f"any of {', '.join(map(_flag, issue.any_flag))}" if issue.any_flag else ""]
    parts += [f"prefill and decode differ in {_subject(issue.pools_differ)}" if issue.pools_differ else ""]
    parts += [f"unless {_all(exception)}" for exception in issue.unless]
    return "; ".join(filter(None, parts))


def _all(conditions: Conditions) -> str:
    return ", ".join(map(_condition, conditions))


def _flag(condition: Condition) -> str:
    return _subject(condition.subject) if condition.patterns in (("set",), ("on",)) else _condition(condition)


def _pattern(pattern: str) -> str:
    if pattern.startswith("not "):
        return f"other than {' or '.join(map(_pattern, pattern.split()[1:]))}"
    return _SWITCHES.get(pattern, f"`{pattern}`")


def _condition(condition: Condition) -> str:
    if condition.subject == "model":
        return " or ".join(map(str.upper, condition.patterns))
    patterns = map(_pattern, condition.patterns)
    return f"{_subject(condition.subject)} {' or '.join(patterns)}"


def _subject(name: str) -> str:
    return f"`{name}`" if name.startswith("-") or name.isupper() else _WORDS.get(name, name)


def _actions(issue: Issue) -> Iterator[str]:
    if issue.lacks:
        yield "**Says so** in the plan's summary"
    if issue.correct:
        edits = (
            f"{_subject(key).replace('_', ' ') if key[0].islower() else _subject(key)}: {value or 'dropped'}"
            for key, value in issue.correct.items()
        )
        yield f"**Corrects** {', '.join(edits)}"
    if issue.refuse or issue.warn:
        verb = "refuses" if issue.refuse else "warns"
        lead = f"Otherwise **{verb}**" if issue.correct else f"**{verb.capitalize()}**"
        yield f"{lead} (`{issue.refuse or issue.warn}`)"


def _sources(issue: Issue) -> str:
    return ", ".join(map(_link, issue.sources))


def _link(source: str) -> str:
    found = re.fullmatch(r"(\w+)([#@])(\w+)", source)
    if not found:
        return re.sub(r"\S+\.(py|rs|md)", r"`\g<0>`", source)
    kind = "issues" if found[2] == "#" else "commit"
    return f"[{source}](https://github.com/{_REPOSITORIES[found[1]]}/{kind}/{found[3]})"


if __name__ == "__main__":
    PAGE.write_text(page())
