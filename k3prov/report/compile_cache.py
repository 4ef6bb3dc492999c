"""What `stage` and `apply` say about the compile caches that they copied."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from k3prov.common.text import grouped, listed, paragraphs, size_text
from k3prov.ops.stage.compile_cache.coordinator import CacheResult
from k3prov.report import Report
from k3prov.report.findings import host_names


def with_compile_caches(report: Report, results: Mapping[str, CacheResult]) -> Report:
    """A failed copy changes neither the headline nor the exit code."""
    copied = grouped(
        (f"{size_text(result.copied_bytes)} of compile caches from {listed(result.copied_from)}", host)
        for host, result in results.items()
        if result.copied_bytes
    )
    lines = [f"NOTE  {host_names(hosts)}  Copied {text}." for text, hosts in copied.items()]
    lines += [f"WARN  {line}" for line in failures_text(results).splitlines()]
    document = report.document | {"compile_caches": {host: asdict(each) for host, each in results.items()}}
    document |= {"changed": True} if copied else {}
    return replace(report, text=paragraphs("\n".join(lines), report.text), document=document)


def failures_text(results: Mapping[str, CacheResult]) -> str:
    failed = grouped((result.error, host) for host, result in results.items() if result.error)
    return "\n".join(
        f"{host_names(hosts)}  Not all compile caches were copied: {error}. `k3prov stage` tries again."
        for error, hosts in failed.items()
    )
