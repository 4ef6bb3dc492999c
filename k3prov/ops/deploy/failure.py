"""Why a rollout stopped."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from k3prov.common.text import duration
from k3prov.ops.deploy.lock import LockHolder, locked_message


@dataclass(frozen=True)
class Failure:
    headline: str
    text: str
    document: dict[str, Any] = field(default_factory=dict)
    owns_hosts: bool = True  # false if another run is changing them, so that this one must not roll back

    @property
    def summary(self) -> str:
        return " ".join([self.headline, *(cause["cause"] for cause in self.document.get("causes", ())[:1])])


def step_failed(host: str, reason: str) -> Failure:
    first, _, rest = reason.partition("\n")
    headline = f"{host} could not be changed: {first.rstrip('.')}."
    return Failure(headline, "\n    ".join([headline, *rest.splitlines()]))


def no_other_engine(title: str, seconds: int) -> Failure:
    headline = f"No other engine took requests in {duration(seconds)}, so {title} was not stopped."
    advice = "See `k3prov status` and `k3prov diagnose`. To stop it all the same, pass --allow-outage."
    return Failure(headline, f"{headline}\n{advice}", {"last_engine": True})


def host_refused(host: str, reason: Mapping[str, Any]) -> Failure:
    if holder := reason.get("holder"):
        return locked_by(
            LockHolder(str(holder.get("who")), str(holder.get("machine")), holder.get("pid"), holder["until"])
        )
    headline = f"Someone else changed k3prov's files on {host} while this ran."
    return Failure(
        headline, f"{headline} Look at `k3prov status`, and run the command again.", owns_hosts=False
    )


def locked_by(holder: LockHolder) -> Failure:
    text = locked_message(holder)
    return Failure(text.partition("\n")[0], text, {"locked_by": holder.who}, owns_hosts=False)
