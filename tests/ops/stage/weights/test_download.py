"""From the hub to every host, and what can go wrong on the way."""

import hashlib
import json
import os
import shutil
import signal
import socket
import ssl
from pathlib import Path

import pytest

from k3prov.ops.stage.overlap import stage_together
from k3prov.ops.stage.weights import pending, pins_in_use
from tests.lab import hub as hubs
from tests.lab.hub import checkpoint, flipped
from tests.ops.stage.weights import faults
from tests.ops.stage.weights.rig import MODEL, fill, rot, total, until
from tests.plan.gateway.certificates import write_certificate
from tests.scenarios import closed_port

FILES = checkpoint(size=600_000)
SHARD = "model-00002-of-00003.safetensors"
SIZE = sum(map(len, FILES.values()))


def test_four_hosts_get_a_gated_model_from_one_download_and_never_read_it_again(rig, hub):
    odd = {"code/a [b]*.py": b"pass\n"}
    clutter = {
        "README.md": b"#",
        "pytorch_model.bin": b"old",
        "onnx/model.json": b"{}",
        ".gitattributes": b"",
    }
    commit = hub.publish(MODEL, FILES | odd | clutter)
    hosts = rig(4, hf_endpoint=hub.url)
    hub.token = hosts.secrets["HF_TOKEN"] = "s3cr3t-token"
    outcome = hosts.staged()
    assert hub.sent == {name: len(content) for name, content in (FILES | odd).items()}
    assert total(outcome, "copied") == 3 * hub.sent.total()
    assert all(hosts.holds(name, FILES | odd) and hosts.entry(name).listed for name in hosts.hosts)
    assert pins_in_use(hosts.cluster()) == {f"{MODEL}@main": commit}
    root = Path(hosts.entry("n4").root)
    assert sorted(os.listdir(root)) == ["blobs", "refs", "snapshots"]
    left = (path for host in hosts.hosts.values() for path in host.folder.rglob("*") if path.is_file())
    assert not any(b"s3cr3t" in path.read_bytes() for path in left)

    # The branch moves, and one host loses a file.
    hub.publish(MODEL, checkpoint(seed=1))
    hub.requests.clear()
    assert not pending(hosts.cluster())
    (root / "snapshots" / commit / SHARD).resolve().unlink()
    outcome = hosts.staged()
    assert (total(outcome, "read"), total(outcome, "copied"), hub.requests) == (0, len(FILES[SHARD]), [])
    assert hosts.holds("n4", FILES)


def test_an_upgrade_fetches_what_changed_and_keeps_the_old_revision_in_cache_and_folder(rig, hub, tmp_path):
    first = hub.publish(MODEL, FILES)
    hosts = rig(2, hf_endpoint=hub.url)
    hosts["n2"].settings["model_path"] = str(fill(tmp_path / "plain", FILES))
    assert total(hosts.staged(), "downloaded") == 0
    before = {name: hosts.entry(name).folder for name in hosts.hosts}
    newer = FILES | {SHARD: flipped(FILES[SHARD])}
    second = hub.publish(MODEL, newer)
    outcome = hosts.staged(upgrade=True)
    assert [total(outcome, name) for name in ("read", "downloaded", "copied")] == [
        0,
        *[len(FILES[SHARD])] * 2,
    ]
    assert hosts.entry("n2").folder == str(tmp_path / "plain/.k3prov" / second)
    assert all(hosts.holds(name, newer) for name in hosts.hosts)
    for host in hosts.hosts.values():  # as rollback does
        pins = {"format": 1, "serial": 9, "pins": {f"{MODEL}@main": first}}
        Path(host.home.state, "weights-pins.json").write_text(json.dumps(pins))
    assert not pending(hosts.cluster())
    assert all(hosts.entry(name).folder == before[name] and hosts.holds(name, FILES) for name in before)


def test_a_draft_model_is_staged_too_and_through_a_proxy(rig, hub):
    draft = checkpoint(1, seed=2)
    hub.publish(MODEL, FILES)
    hub.publish("lab/draft", draft, branch="v2")
    config = json.dumps({"model": "lab/draft", "revision": "v2", "num_speculative_tokens": 2})
    hosts = rig(2, extra_args=["--speculative-config", config], extra_env={"http_proxy": hub.url})
    hosts.staged()
    assert hosts.holds("n2", FILES) and hosts.holds("n2", draft, index=1)
    assert all(request.startswith(hosts.settings["hf_endpoint"]) for request in hub.requests)


def test_a_limit_of_429_is_waited_out_and_a_flipped_byte_fetched_again(rig, hub):
    hub.publish(MODEL, FILES)
    hub.refusals.update(api=1, GET=2)
    hub.flips[SHARD] = 1
    hosts = rig(1, hf_endpoint=hub.url, stage_streams=1)
    hosts.staged()
    assert hosts.holds("n1", FILES) and hub.sent[SHARD] == 2 * len(FILES[SHARD])
    assert not +hub.refusals
    assert any("waiting for the hub (HTTP 429)" in note for note in hosts.notes)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda hub: hub.refusals.update(GET=10**6), "answered HTTP 429"),
        (lambda hub: hub.flips.update({SHARD: 10**6}), f"{SHARD} came from the hub 3 times"),
    ],
)
def test_a_hub_that_never_delivers_is_an_error_and_is_tried_by_one_host_only(rig, hub, fault, said):
    commit = hub.publish(MODEL, FILES)
    fault(hub)
    hosts = rig(2, hf_endpoint=hub.url, hub_patience=1)
    errors = hosts.stage().errors
    assert said in errors["n1"] and errors["n2"] == "waited for the download on n1, which failed."
    assert not list(hosts["n1"].folder.rglob(f"{commit}/{SHARD}")) and pending(hosts.cluster())


@pytest.mark.parametrize(
    ("settings", "said"),
    [({}, "HTTP 401 for HuggingFaceTB"), ({"revision": "nope"}, "k3prov_revision")],
)
def test_a_refusal_names_the_variable_and_changes_nothing(rig, hub, settings, said):
    hub.publish(MODEL, FILES)
    hub.token = None if settings else "other"
    hosts = rig(2, hf_endpoint=hub.url, **settings)
    assert said in hosts.stage().error
    assert not any(path.is_file() for host in hosts.hosts.values() for path in host.folder.rglob("*"))


def half_way(hosts, hub):
    hub.gate.clear()
    hosts.leave()
    until(lambda: hub.sent[SHARD])


def test_the_hosts_finish_alone_and_then_close_the_way(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(3, hf_endpoint=hub.url)
    half_way(hosts, hub)
    hub.gate.set()
    until(lambda: not any(host.unit.is_running() for host in hosts.hosts.values()))
    assert not pending(hosts.cluster()) and hosts.holds("n3", FILES)


def test_a_stage_of_one_host_does_not_end_a_wider_run(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(2, hf_endpoint=hub.url)
    half_way(hosts, hub)
    hosts.stage(lambda call: hub.gate.set() if call.request["operation"] == "poll" else None, limit=["n1"])
    assert not {"start", "stop"} & {ask for _, ask in hosts.calls}
    until(lambda: not pending(hosts.cluster()))


@pytest.mark.lab  # for its copy of the client
def test_a_second_stage_follows_the_jobs_that_run_and_a_killed_client_is_started_again(rig, hub, client):
    hub.publish(MODEL, FILES)
    hosts = rig(2, hf_endpoint=hub.url, **client)
    half_way(hosts, hub)
    job = hosts["n1"].unit.process.pid
    children = [
        pid for path in Path(f"/proc/{job}/task").glob("*/children") for pid in path.read_text().split()
    ]
    (client,) = [pid for pid in children if b"hf_hub_download" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    os.kill(int(client), signal.SIGKILL)
    hosts.staged(lambda call: hub.gate.set() if call.request["operation"] == "poll" else None)
    assert "start" not in {ask for _, ask in hosts.calls} and hosts.holds("n2", FILES)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_killed_download_resumes_within_its_shard(rig, hub, takes_ranges):
    hub.publish(MODEL, FILES)
    hosts, hub.takes_ranges = rig(1, hf_endpoint=hub.url), takes_ranges
    half_way(hosts, hub)
    until(lambda: hosts["n1"].progress()["done"] >= 3 * 2**18)
    hosts["n1"].unit.stop()
    hub.gate.set()
    hub.requests.clear()
    hosts.staged()
    assert hosts.holds("n1", FILES) and hub.ranges == [2**18] * 3 * takes_ranges
    assert sum(SHARD in request for request in hub.requests) == 1


def test_the_token_follows_a_redirect_within_the_hub_and_not_to_its_storage(rig, hub):
    with hubs.serving() as hub.storage:
        hub.publish(MODEL, FILES)
        hub.storage.publish(MODEL, FILES)
        hosts = rig(1, hf_endpoint=hub.url)
        hub.token = hosts.secrets["HF_TOKEN"] = "s3cr3t-token"
        hosts.staged()
    assert hosts.holds("n1", FILES) and hub.storage.tokens == {None} and SHARD in hub.storage.sent


@pytest.mark.parametrize("no_proxy", ["localhost, 127.0.0.1", "10.0.0.0/8,127.0.0.0/8", "*"])
def test_no_proxy_is_honoured(rig, hub, no_proxy):
    hub.publish(MODEL, FILES)
    env = {"HTTP_PROXY": f"127.0.0.1:{closed_port()}", "NO_PROXY": no_proxy}
    assert total(rig(1, hf_endpoint=hub.url, extra_env=env).staged(), "downloaded") == SIZE


@pytest.mark.parametrize("with_client", [False, pytest.param(True, marks=pytest.mark.lab)])
def test_a_mirror_that_lists_no_sizes_is_asked_for_its_tree(rig, hub, request, with_client):
    hub.publish(MODEL, FILES)
    hub.lists_blobs = False
    hosts = rig(2, hf_endpoint=hub.url, **request.getfixturevalue("client") if with_client else {})
    hosts.staged()
    assert hosts.holds("n2", FILES) and hosts.entry("n2").listed


class Images:
    """In place of ImageStaging. Its work is to call `meanwhile`."""

    changed = False

    def __init__(self, meanwhile):
        self._meanwhile = meanwhile

    def run(self):
        self._meanwhile()
        yield from ()

    def engine_references(self):
        return {"n1": "engine", "n2": "engine"}


def test_the_weights_arrive_while_the_images_are_staged(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(2, hf_endpoint=hub.url)
    images = Images(lambda: until(lambda: hosts["n2"].progress().get("state") == "done"))
    outcome = hosts.answer(stage_together(hosts.cluster(), images))
    assert (outcome.errors, total(outcome, "downloaded"), total(outcome, "copied")) == ({}, SIZE, SIZE)


@pytest.mark.lab  # for its copy of the client
@pytest.mark.parametrize("is_pinned", [False, True])
def test_hugging_faces_client_waits_for_the_images(rig, hub, client, is_pinned):
    hub.publish(MODEL, FILES)
    hosts, sent = rig(2, hf_endpoint=hub.url), []
    if is_pinned:
        hosts.staged()
        for host in hosts.hosts.values():
            shutil.rmtree(host.home.cache)
    hub.sent.clear()
    images = Images(lambda: sent.append(hub.sent.total()))
    outcome = hosts.answer(stage_together(hosts.cluster(**client), images))
    assert (outcome.error, outcome.errors, sent) == (None, {}, [0]) and hosts.holds("n2", FILES)


@pytest.mark.parametrize("is_trusted", [True, pytest.param(False, marks=pytest.mark.lab)])
def test_a_certificate_that_the_host_does_not_trust_is_left_to_the_client_in_the_image(
    rig, hub, request, tmp_path, monkeypatch, is_trusted
):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    hub.publish(MODEL, FILES)
    certificate, key = write_certificate(tmp_path).values()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub.socket = tls.wrap_socket(hub.socket, server_side=True)
    env = {"REQUESTS_CA_BUNDLE": str(certificate)} if is_trusted else {}
    if not is_trusted:
        request.getfixturevalue("client")
        engine = tmp_path / "bin/docker"
        engine.write_text(
            engine.read_text().replace("PYTHONPATH=", f"SSL_CERT_FILE={certificate} PYTHONPATH=")
        )
    hosts = rig(1, hf_endpoint=hub.url.replace("http", "https"), extra_env=env)
    hosts.staged()
    assert hosts.holds("n1", FILES)


def test_smollm2_comes_from_hugging_face_itself_and_resumes_there(rig):
    try:
        socket.create_connection(("huggingface.co", 443), 5).close()
    except OSError as error:
        pytest.skip(f"huggingface.co cannot be reached: {error}")
    hosts = rig(2, hf_endpoint="https://huggingface.co")
    hosts["n1"].unit.fault = faults.disk_is_full_after(10**8)
    hosts["n2"].is_up = False
    assert "is full" in hosts.stage(limit=["n1"]).errors["n1"]
    # Had it begun again, it would write to the start of the file.
    hosts["n1"].unit.fault, hosts["n2"].is_up = faults.disk_fails_between(10**7, 9 * 10**7), True
    outcome = hosts.staged()
    shard = Path(hosts.entry("n2").folder, "model.safetensors")
    assert shard.stat().st_size > 2 * 10**8 and hosts.entry("n2").listed
    assert hashlib.sha256(shard.read_bytes()).hexdigest() == shard.resolve().name
    assert outcome.byte_counts["n2"]["downloaded"] == 0


def test_a_folder_is_repaired_without_losing_a_file_and_an_edit_stays(rig, hub, tmp_path):
    hub.publish(MODEL, FILES)
    own = {SHARD: FILES[SHARD][:99], "config.json": b'{"mine": 1}', "notes.txt": b"keep"}
    folder = fill(tmp_path / "plain", FILES | own)
    (folder / "vocab.txt").unlink()
    hosts = rig(1, hf_endpoint=hub.url, model_path=str(folder))
    hosts.staged()
    assert set(hub.sent) == {SHARD, "vocab.txt"}
    assert hosts.holds("n1", FILES | own | {SHARD: FILES[SHARD]})
    assert [path.read_bytes() for path in (folder / ".k3prov/replaced").iterdir()] == [own[SHARD]]
    assert "Kept as edited, and so not verified: config.json." in hosts.entry("n1").notes
    rot(folder / SHARD)
    assert not pending(hosts.cluster())
    assert total(hosts.staged(verify=True), "downloaded") == len(FILES[SHARD])


def test_weights_of_ones_own_are_left_alone(rig, hub, tmp_path):
    hub.publish(MODEL, FILES)
    tuned = checkpoint(seed=7)
    folder = fill(tmp_path / "tuned", tuned)
    hosts = rig(1, hf_endpoint=hub.url, model_path=str(folder))
    assert "set k3prov_stage_weights to false" in hosts.stage().errors["n1"]
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == tuned and not hub.sent
    assert not pending(hosts.cluster(stage_weights=False))


def test_an_empty_shared_folder_is_filled_by_one_host(rig, hub, tmp_path):
    hub.publish(MODEL, FILES)
    (tmp_path / "nfs").mkdir()
    hosts = rig(
        3, hf_endpoint=hub.url, model_path=str(tmp_path / "nfs"), model_shared=True, waive=["weights.mount"]
    )
    outcome = hosts.staged()
    assert outcome.byte_counts == {"n1": {"read": 0, "downloaded": SIZE, "copied": 0}} and hosts.holds(
        "n3", FILES
    )
