"""Polls the hosts' jobs until each has ended. The jobs also run on without the controller."""

import time
from collections.abc import Sequence

from k3prov.agent.weights.base import UNIT, Json
from k3prov.common.text import duration, listed, size_text
from k3prov.ops.stage import Calls, HostCall

MAX_POLLS = 17_000  # leaves enough items of the role's loop for the other calls to a rack
_UNREACHABLE_S = 45


def progress_line(host: str, progress: Json) -> str:
    done, total, rate = progress["done"], progress["total"], progress.get("rate", 0)
    parts = [progress["doing"], *([f"{size_text(done)} of {size_text(total)}"] if total else [])]
    if rate > 0:
        parts += [f"{size_text(rate)}/s", f"{duration((total - done) / rate)} left"]
    return f"{host}: {', '.join(parts)}"


def poll_jobs(hosts: Sequence[str], seconds: int) -> Calls[dict[str, Json]]:
    """Each host's last progress, with "error" where it failed, and "is_over" where its job has ended itself.

    Once all the jobs of a run have finished, one poll gives that for all of its hosts.
    """
    started, ended = time.monotonic(), dict[str, Json]()
    lines, down_since = dict[str, str](), dict[str, float]()
    while working := [host for host in hosts if host not in ended]:
        for host in working:
            elapsed = time.monotonic() - started
            wait = max(min(1 + elapsed / 30, 5), seconds / MAX_POLLS if elapsed > 60 else 0)
            # The host that was polled last comes first, since a terminal may cut the line.
            message = listed(reversed(lines.values()), between="; ") or "Started"
            answer = yield HostCall(host, {"operation": "poll", "wait": wait}, message)
            lines.pop(host, None)
            if "error" in answer:
                if time.monotonic() - down_since.setdefault(host, time.monotonic()) > _UNREACHABLE_S:
                    advice = "Its job may still be running; stage again when it is back."
                    ended[host] = answer | {"error": f"stopped answering ({answer['error']}). {advice}"}
                else:
                    lines[host] = f"{host}: no answer"
                    time.sleep(wait)
                continue
            down_since.pop(host, None)
            progress = answer["progress"]
            if results := progress.get("results"):
                ended |= {name: result | {"is_over": True} for name, result in results.items()}
                break
            if progress.get("state") in ("done", "failed"):
                ended[host] = progress
            elif elapsed >= seconds:
                advice = "Stage again to resume."
                ended[host] = progress | {"error": f"not done within k3prov_stage_timeout. {advice}"}
            elif not answer["running"]:
                advice = f"What was verified is kept, so stage again to resume. See journalctl -u {UNIT}."
                ended[host] = progress | {"error": f"the job was killed, or the host restarted. {advice}"}
            else:
                lines[host] = progress_line(host, progress)
    return ended
