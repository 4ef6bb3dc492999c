"""Made-up Docker hosts and a registry, which answer the host calls of a staging in this process."""

import hashlib

from k3prov.common.stepper import Stepper
from k3prov.facts import manifest
from k3prov.facts.images import normalized_name
from k3prov.facts.manifest import Manifest
from k3prov.facts.recording import ReadError
from k3prov.ops.stage.image.staging import ImageStaging
from tests.support import cluster_of

IMAGE = "vllm/vllm-openai:kimi-k3"


def sha(text):
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def digest(build, architecture="amd64"):
    return sha(f"manifest of {build} for {architecture}")


def image_id(build, architecture="amd64"):
    return sha(f"config of {build} for {architecture}")


class Fleet:
    def __init__(self, hosts, groups=None, **settings):
        self.hosts, self.groups, self.settings = hosts, groups, settings
        self.stores = {name: {} for name in hosts}  # each name's ID
        self.tags = {}  # the build that each PATH:TAG stands for
        self.builds = set()
        self.versions = {}  # vLLM's, by build
        self.free = dict.fromkeys(hosts, 10**12)
        self.archive = {}
        self.silent = set()
        self.kinds = {}  # of the image stores that are not Docker's classic one
        self.busy = set()  # the hosts on which an earlier run's job is working
        self.notes = {}  # what each host's job reports
        self.spreads = {}  # the request that put each host in a chain
        self.answers_queries = self.answers_pulls = True
        self.log = []

    def push(self, build, image=IMAGE):
        self.tags[normalized_name(image)] = build
        self.builds.add(build)

    def put(self, host, name, own):
        self.stores[host][normalized_name(name)] = own
        self._show(host)

    def prune(self, host):
        self.stores[host].clear()
        self._show(host)

    def cluster(self, **more):
        return cluster_of(self.hosts, self.groups, **(self.settings | more))

    def did(self, what):
        return [host for host, done in self.log if done == what]

    def stage(self, cluster=None, **more):
        self.log.clear()
        self.spreads.clear()
        staging = ImageStaging(cluster or self.cluster(**more))
        stepper = Stepper(staging.run())
        while call := stepper.request:
            if call.host in self.silent:
                stepper.throw(ReadError("no route to host"))
            elif isinstance(call.request, Manifest):
                stepper.send(self.hosts[call.host].recording)
            else:
                self.log.append((call.host, call.request["operation"]))
                stepper.send(getattr(self, f"_{call.request['operation']}")(call.host, call.request))
        return staging

    def _show(self, host):
        rows = "".join(f"{own} {name} <none>@<none>\n" for name, own in self.stores[host].items())
        self.hosts[host].answers(manifest.DOCKER_IDS, rows)

    def _find(self, host, name):
        architecture = (
            "arm64" if "aarch64" in self.hosts[host].recording.output(manifest.MACHINE) else "amd64"
        )
        by_digest = (build for build in self.builds if name.endswith(digest(build, architecture)))
        build = next(by_digest, self.tags.get(normalized_name(name)))
        return build and (digest(build, architecture), image_id(build, architecture))

    def _resolve(self, host, request):
        between = "@" if ":" in request["version"] else ":"
        found = self._find(
            host, f"{request['registry']}/{request['repository']}{between}{request['version']}"
        )
        if not (found and self.answers_queries):
            return {}
        documents = dict.fromkeys(found, 500)
        return {"digest": found[0], "id": found[1], "layers": {sha("layer"): 10**10}, "documents": documents}

    def _measure(self, host, request):
        return {
            "kind": self.kinds.get(host, "classic"),
            "folder": "/var/lib/docker",
            "free": self.free[host],
            "running": request["names"] if host in self.busy else [],
            "serving": host in self.busy,
            "archives": {"/srv/images.tar": {"bytes": 10**9, "compressed": False}},
            "addresses": [[f"192.0.2.{host[1:]}", 24, "eth0", 1000]],
            "address": f"192.0.2.{host[1:]}" if "route_to" in request else None,
        }

    def _start(self, host, request):
        if "spread" in request:
            self.spreads[host] = request
            if request["spread"].get("serve_only"):
                return {"state": "running"}
        _, verb, *_, name = request["argv"]
        if verb == "load":
            for tag, own in self.archive.items():
                self.put(host, tag, own)
        elif found := self.answers_pulls and self._find(host, name):
            self.put(host, name, found[1])
            self.put(host, f"{name.partition('@')[0]}@{found[0]}", found[1])
        else:
            return {"state": "failed", "said": "dial tcp: no route to host"}
        return {"state": "running", "bytes": 1, "total": 2, "rate": 1}

    def _run(self, host, request):
        word = request["arguments"][request["arguments"].index("--entrypoint") + 2]
        held = word if word.startswith("sha256:") else self.stores[host][normalized_name(word)]
        return {"output": "".join(f"vllm {own}\n" for b, own in self.versions.items() if image_id(b) == held)}

    def _poll(self, host, _):
        return {"state": "done", "notes": self.notes.get(host, [])}

    def _pin(self, host, request):
        for tag, name in request["tags"].items():
            self.put(
                host, tag, name if name.startswith("sha256:") else self.stores[host][normalized_name(name)]
            )
        for tag in request["untag"]:
            del self.stores[host][tag]
        self._show(host)
        self.hosts[host].files[request["path"]] = request["text"]
        return {}
