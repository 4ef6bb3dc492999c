"""As much of systemd and Podman as an apply needs, for a host that has neither running.

A unit's container command is run as a plain process. Any other unit, such as the watchdog's, is only
reported as active.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

RUN = Path("/run/rack")
STORE = Path("/var/lib/containers/storage")


def note(unit, state, status=0):
    started = time.monotonic_ns() // 1000 if state == "active" else 0
    (RUN / f"{unit}.new").write_text(
        f"Id={unit}\nActiveState={state}\nUnitFileState=enabled\n"
        f"ExecMainStatus={status}\nExecMainStartTimestampMonotonic={started}\n\n"
    )
    (RUN / f"{unit}.new").replace(RUN / unit)


def supervise(unit, *argv):
    process = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    (RUN / f"{unit}.pid").write_text(str(process.pid))
    with (RUN / f"{unit}.log").open("a", buffering=1) as log:
        for line in process.stdout:
            times = {"__REALTIME_TIMESTAMP": time.time_ns(), "__MONOTONIC_TIMESTAMP": time.monotonic_ns()}
            entry = {name: str(ns // 1000) for name, ns in times.items()}
            print(json.dumps(entry | {"MESSAGE": line.rstrip(), "_BOOT_ID": "rack"}), file=log)
    status = process.wait()
    note(unit, "failed", status if status >= 0 else 128 - status)


def start(unit):
    if (RUN / unit).exists() and "=active" in (RUN / unit).read_text():
        return
    text = Path("/etc/systemd/system", unit).read_text().replace("\\\n", "")
    argv = shlex.split(text.partition("\nExecStart=")[2].partition("\n")[0])
    note(unit, "active")
    if argv[0] == "podman":
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen(
            [sys.executable, __file__, "supervise", unit, *argv], start_new_session=True, **quiet
        )


def stop(unit):
    with suppress(OSError):
        os.killpg(os.getpgid(int((RUN / f"{unit}.pid").read_text())), signal.SIGKILL)
    for path in (RUN / unit, RUN / f"{unit}.pid"):
        path.unlink(missing_ok=True)


def systemctl(verb, *words):
    actions = {"start": start, "stop": stop}
    if verb not in (*actions, "enable", "disable", "daemon-reload", "reset-failed"):
        sys.exit(f"The rack's systemctl has no {verb}")
    for unit in words if verb in actions else ():
        actions[verb](unit)


def podman(verb, *words):
    if verb == "info":
        print(json.dumps({"store": {"graphRoot": str(STORE)}}))
    elif verb == "tag":
        listing = STORE / "overlay-images/images.json"
        images = json.loads(listing.read_text())
        next(image for image in images if image["id"] in words[0])["names"].append(words[1])
        listing.write_text(json.dumps(images))
    elif verb == "run":
        at = words.index("--entrypoint")
        env = dict(words[n + 1].split("=", 1) for n in range(at) if words[n] == "--env")
        os.execvpe(words[at + 1], [words[at + 1], *words[at + 3 :]], os.environ | env)
    else:
        sys.exit(f"The rack's podman has no {verb}")


if __name__ == "__main__":
    {"systemctl": systemctl, "podman": podman, "supervise": supervise}[sys.argv[1]](*sys.argv[2:])
