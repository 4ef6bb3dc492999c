"""The configuration that apply writes for one host's proxy watchdog."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ProxyConfig:
    proxies: dict[str, str]  # by service, the URL at which this host reaches it
    runtime: str
    restarts: bool  # whether a frozen one is restarted
    model: str
    secrets: str  # the path of the environment file
    stall: float  # seconds without progress after which an engine is avoided; 0 for never
    usage: str | None  # the file for the counts of each key's requests
    down_file: str | None  # where keepalived reads whether this host must give up the virtual address
