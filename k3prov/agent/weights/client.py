"""Lists or downloads a model with Hugging Face's client. It runs in a container of the vLLM image.

The request comes on standard input, so that no token is in a command line or in `docker inspect`.
Each line of the reply is PREFIX and then JSON.
"""

from __future__ import annotations

import importlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, NoReturn

PREFIX = "k3stage "
_MAX_PAUSE_S = 60
_lock = threading.Lock()


def emit(**reply: object) -> None:
    with _lock:
        print(PREFIX + json.dumps(reply), flush=True)


def abort(error: BaseException) -> NoReturn:
    cause = _cause(error)
    text = next((line for line in str(cause).splitlines() if line.strip()), "")
    emit(error=f"{type(cause).__name__}: {text}", status=_status(cause))
    os._exit(1)


def _cause(error: BaseException) -> BaseException:
    """The hub's own error, which the client wraps in advice about its cache."""
    return _cause(error.__cause__) if error.__cause__ and _status(error) is None else error


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


class Backoff:
    """The pauses between the tries of one request."""

    def __init__(self) -> None:
        self._began, self._pause = 0.0, 1.0

    def pause(self, status: int | None, retry_after: str, timeout: float) -> float | None:
        """After a failure, the seconds to wait, or None to give up."""
        self._began = self._began or time.monotonic()
        wait = max(self._pause, float(retry_after) if retry_after.isdigit() else 0)
        self._pause = min(2 * self._pause, _MAX_PAUSE_S)
        is_final = status and status < 500 and status not in (408, 429)
        return None if is_final or time.monotonic() + wait - self._began > timeout else wait


def with_retries(call: Callable[[], Any], timeout: float, offline_timeout: float) -> Any:
    """Retry a call. The client backs off for seconds, but the hub's rate limits last minutes."""
    backoff = Backoff()
    while True:
        try:
            return call()
        except Exception as error:
            status = _status(cause := _cause(error))
            retry_after = cause.response.headers.get("Retry-After", "") if status else ""  # type: ignore[attr-defined]
            wait = backoff.pause(status, retry_after, timeout if status else offline_timeout)
            if wait is None or "No space left" in str(cause):
                abort(error)
            emit(waiting=f"HTTP {status}" if status else "no answer")
            time.sleep(wait)


def list_files(hub: Any, request: dict[str, Any]) -> None:
    def model_info() -> Any:
        return hub.model_info(request["model"], revision=request["revision"], files_metadata=True, timeout=30)

    info = with_retries(model_info, request["timeout"], offline_timeout=2)
    files = [
        [file.rfilename, file.size, file.lfs.sha256 if file.lfs else file.blob_id] for file in info.siblings
    ]
    if any(size is None for _, size, _ in files):  # a caching mirror may leave them out
        tree = with_retries(
            lambda: list(hub.list_repo_tree(request["model"], revision=info.sha, recursive=True)),
            request["timeout"],
            2,
        )
        blobs = [entry for entry in tree if hasattr(entry, "size")]
        files = [[file.path, file.size, file.lfs.sha256 if file.lfs else file.blob_id] for file in blobs]
    emit(commit=info.sha, files=files)


def download(hub: Any, request: dict[str, Any]) -> None:
    def download_file(name: str) -> None:
        def fetch() -> None:
            hub.hf_hub_download(
                request["model"], name, revision=request["revision"], local_dir=request["folder"]
            )

        with_retries(fetch, request["timeout"], offline_timeout=request["timeout"])
        emit(file=name)

    with ThreadPoolExecutor(request["streams"]) as pool:
        list(pool.map(download_file, request["files"]))


def _exit_on_eof() -> None:
    """Exit with the job: a container outlives the command that started it, but its input does not."""
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> None:
    request = json.loads(sys.stdin.readline())
    os.nice(10)
    if shutil.which("ionice"):
        subprocess.run(["ionice", "-c2", "-n7", "-t", "-p", str(os.getpid())], check=False)
    threading.Thread(target=_exit_on_eof, daemon=True).start()
    # The client reads these when it is imported.
    os.environ.update(request["env"], HF_HUB_OFFLINE="0", TRANSFORMERS_OFFLINE="0")
    os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1")
    try:
        (download if "files" in request else list_files)(importlib.import_module("huggingface_hub"), request)
    except Exception as error:
        abort(error)


if __name__ == "__main__":
    main()
