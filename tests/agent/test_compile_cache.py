"""Copies of compile caches between two folders, over loopback."""

import errno
import hashlib
import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from k3prov.agent.compile_cache import job, sender
from k3prov.agent.compile_cache.layout import entry_of
from k3prov.agent.compile_cache.receiver import CacheReceiver
from k3prov.agent.compile_cache.sender import CacheSender
from k3prov.agent.peer.channel import PeerAccess
from k3prov.agent.peer.connector import PeerConnector
from k3prov.agent.peer.listener import PeerListener
from k3prov.agent.peer.networks import PeerAddress
from tests.scenarios import closed_port

AOT = "vllm/torch_compile_cache/torch_aot_compile/00c8"
FLASHINFER = "flashinfer/.cache/flashinfer/0.6.16/100a"
GEMM = "vllm/deep_gemm/cache/kernel.fp8.9f"
COPIED = (
    *("cuda/index", "cuda/0/a/17", "triton/AB/__grp__k.json", "triton/AB/k.cubin"),
    *(f"{GEMM}/kernel.cu", f"{GEMM}/kernel.cubin", "vllm/modelinfos/kimi.json"),
    *(
        f"{AOT}/rank_0_0/model",
        f"{AOT}/inductor_cache/ab/c.so",
        "vllm/torch_compile_cache/ab/rank_8_1/backbone/g.py",
    ),
    "vllm/flashinfer_autotune_cache/0.6.16/100a/ab/autotune_configs_dp0_rank3.json",
    *(f"{FLASHINFER}/cached_ops/moe/{name}" for name in ("build.ninja", ".ninja_log", "moe.so")),
    *(f"{FLASHINFER}/generated/moe/a.cu", "flashinfer/.cache/flashinfer/cubins/ab/gemm.cubin"),
)
LEFT = (
    *("notes", "vllm/gpu_p2p_access_cache_for_0,1.json", "vllm/startup_plan/startup_plan_ab.json"),
    *("triton/AB/tmp.pid_7_ab/k.cubin", "vllm/deep_gemm/tmp/ab/kernel.cu", f"{AOT}/rank_0_0/model.7.tmp"),
    *(
        f"{AOT}/inductor_cache/locks/c.lock",
        "vllm/torch_compile_cache/ab/rank_8_1/backbone/cache_key_factors.json",
    ),
    *(f"{FLASHINFER}/cached_ops/tmp/moe.lock", f"{FLASHINFER}/flashinfer_jit.log"),
    *(f"{FLASHINFER}/cached_ops/unfinished/{name}" for name in ("build.ninja", "a.o")),
)


def write(root, *names, content=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode() if content is None else content)


def files(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@contextmanager
def serving(serve):
    """Yields the receiver's access."""
    port, addresses = closed_port(), dict.fromkeys(("peer", "new"), (PeerAddress("127.0.0.1"),))
    listener = PeerListener(PeerAccess("peer", port, "secret", addresses), serve)
    listener.start()
    try:
        yield PeerAccess("new", port, "secret", addresses)
    finally:
        listener.stop()


def copy(serve, root):
    receiver = CacheReceiver(root)
    with serving(serve) as access, PeerConnector(access).connect("peer") as channel:
        receiver.receive(channel)
    return receiver.copied_bytes


@pytest.fixture
def peer(tmp_path):
    return tmp_path / "peer"


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


def test_only_what_another_host_can_use_is_copied_and_keeps_its_time(peer, new, tmp_path):
    write(peer, *COPIED, *LEFT)
    write(peer, library := f"{FLASHINFER}/cached_ops/moe/moe.so", content=os.urandom(3 * 2**20 + 1))
    write(peer, "cuda/index", content=b"")
    (peer / library).chmod(0o4777)
    write(tmp_path, "private/key")
    (peer / "triton/LINK").symlink_to(tmp_path / "private")
    (peer / "triton/AB/link").symlink_to(tmp_path / "private/key")
    serve = CacheSender(peer, quiet_s=0).serve
    assert copy(serve, new) == sum(len(content) for content in files(new).values())
    assert files(new) == {name: (peer / name).read_bytes() for name in COPIED}
    assert all((new / name).stat().st_mtime_ns == (peer / name).stat().st_mtime_ns for name in COPIED)
    assert (new / library).stat().st_mode & 0o7777 == 0o755 and not (new / ".incoming").exists()
    assert copy(serve, new) == 0


def test_nothing_of_the_hosts_own_changes_and_no_link_is_followed(peer, new, tmp_path):
    write(peer, *COPIED, "triton/CD/k.cubin")
    write(new, *(own := ("triton/AB/k.cubin", "vllm/modelinfos/kimi.json", "notes")), content=b"own")
    (new / "triton/CD").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (new / "flashinfer").symlink_to(tmp_path / "elsewhere")
    copy(CacheSender(peer, quiet_s=0).serve, new)
    assert all(files(new)[name] == b"own" for name in own) and "triton/AB/__grp__k.json" not in files(new)
    assert "triton/CD/k.cubin" in files(new) and not any((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize("changed", [f"{GEMM}/kernel.cubin", f"{GEMM}/kernel.ptx"])
@pytest.mark.parametrize("moment", ["while it waits", "while it sends"])
def test_an_entry_that_the_peer_is_writing_is_left_out_whole(peer, new, changed, moment, monkeypatch):
    write(peer, f"{GEMM}/kernel.cu", f"{GEMM}/kernel.cubin", "triton/AB/k.cubin")

    def engine_writes(*_):
        write(peer, changed, content=b"more")

    def serve(channel):
        send = channel.send
        if moment == "while it sends":
            channel.send = lambda message: (
                message.get("file") == f"{GEMM}/kernel.cu" and engine_writes(),
                send(message),
            )
        CacheSender(peer, quiet_s=60 * (moment == "while it waits")).serve(channel)

    monkeypatch.setattr(sender, "time", SimpleNamespace(time=sender.time.time, sleep=engine_writes))
    copy(serve, new)
    assert list(files(new)) == ["triton/AB/k.cubin"]


@pytest.mark.parametrize("name", ["vllm/modelinfos/kimi.json", "triton/AB/k.cubin"])
def test_what_the_host_makes_during_the_copy_stays(peer, new, name):
    write(peer, name)

    def serve(channel):
        send = channel.send
        channel.send = lambda message: (
            "intact" in message and write(new, name, content=b"own"),
            send(message),
        )
        CacheSender(peer, quiet_s=0).serve(channel)

    assert copy(serve, new) == 0 and files(new) == {name: b"own"}


@pytest.mark.parametrize(
    "name",
    ["/triton/A/k", "triton/../k", "triton/A/../../../k", "triton//k", "triton/./k", "triton/A/k\0", "k"],
)
def test_a_name_that_leaves_its_folder_is_no_entry(name):
    assert entry_of(name) is None


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"entry": "../out"}, "no part of a compile cache"),
        ({"entry": 7}, "damaged message"),
        ({"file": "triton/B/../../../out"}, "no part of triton/B"),
        ({"file": "triton/C/k"}, "no part of triton/B"),
        ({"data": b"evil"}, "arrived damaged"),
        ({"data": b"too long"}, "more than it had listed"),
        ({"dies": True}, "closed the connection"),
    ],
)
def test_a_bad_peer_leaves_only_the_entries_that_were_verified(new, tmp_path, fault, error):
    def serve(channel):
        channel.receive()
        channel.send({"entries": [["triton/A", 4], [fault.get("entry", "triton/B"), 4]]})
        channel.send({"entries": []})
        for sent in ({"file": "triton/A/k"}, {"file": "triton/B/k"} | fault):
            channel.receive()
            channel.send({"file": sent["file"], "mode": 0o644, "mtime_ns": 1})
            channel.send({"bytes": len(data := sent.get("data", b"good"))})
            if sent.get("dies"):
                return
            channel.socket.sendall(data)
            channel.send({"sha256": hashlib.sha256(b"good").hexdigest()})
            channel.send({"intact": True})

    with pytest.raises(ConnectionError, match=error):
        copy(serve, new)
    assert files(tmp_path) == {"new/triton/A/k": b"good"}


def test_a_peer_gets_no_file_that_was_not_listed(peer):
    write(peer, "notes", "triton/A/k")
    with (
        serving(CacheSender(peer, quiet_s=0).serve) as access,
        PeerConnector(access).connect("peer") as channel,
    ):
        channel.send({})
        assert [channel.receive()["entries"] for _ in range(2)] == [[["triton/A", 10]], []]
        channel.send({"entry": "notes"})
        with pytest.raises(ConnectionError):
            channel.receive()


def test_room_is_left_for_the_launch(peer, new, monkeypatch):
    write(peer, "triton/A/k")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    with pytest.raises(OSError, match="less than 1 GiB") as raised:
        copy(CacheSender(peer, quiet_s=0).serve, new)
    assert raised.value.errno == errno.ENOSPC and files(new) == {}


def test_the_job_goes_on_after_a_peer_fails_and_records_the_attempt(peer, new, tmp_path):
    write(peer, "triton/A/k")
    record, status = tmp_path / "record.json", tmp_path / "status.json"
    with serving(CacheSender(peer, quiet_s=0).serve) as access:
        access.addresses["down"] = [PeerAddress("127.0.0.2")]
        job.fetch(job.CacheJob(asdict(access), str(new), 60, "key", str(record), ["down", "peer"]), status)
    errors = ["from down: Connection refused"]
    assert json.loads(status.read_text()) == {"state": "ended", "copied": {"peer": 10}, "errors": errors}
    assert json.loads(record.read_text()) == {"format": 1, "key": "key", "filled": True}
