"""One lab host, as a test sees it."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import network
from .names import KINDS


@dataclass(frozen=True)
class Host:
    """A host, and how to reach it."""

    number: int
    kind: str
    run_folder: Path

    @property
    def name(self) -> str:
        """Its hostname and its name in the inventory."""
        return f"n{self.number}"

    @property
    def address(self) -> str:
        """Its address on the lab's bridge."""
        return network.address(self.number)

    @property
    def engines(self) -> tuple[str, ...]:
        """The container engines that it has."""
        return KINDS[self.kind]

    @property
    def folder(self) -> Path:
        """Where the machine keeps its disk and its console log."""
        return self.run_folder / self.name

    @property
    def shared_folder(self) -> Path:
        """Where the machine keeps what every host can write to at SHARED_FOLDER."""
        return self.run_folder / "shared"

    @property
    def key(self) -> Path:
        """The private key that logs in as root and as the operator."""
        return self.run_folder / "id_ed25519"

    @property
    def known_hosts(self) -> Path:
        """The file that holds its host key."""
        return self.run_folder / "known_hosts"

    @property
    def variables(self) -> dict[str, str]:
        """Its Ansible connection variables."""
        return {
            "ansible_host": self.address,
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(self.key),
            "ansible_ssh_common_args": shlex.join(self._ssh_options()),
            "ansible_python_interpreter": "/usr/bin/python3",
        }

    def ssh_argv(self, user: str = "root") -> list[str]:
        """Return an `ssh` command line that a remote command can be appended to."""
        options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=10", *self._ssh_options()]
        return ["ssh", *options, "-i", str(self.key), f"{user}@{self.address}"]

    def run(
        self, command: str, *, user: str = "root", stdin: str = "", timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell command over SSH. A failure is returned, not raised."""
        argv = [*self.ssh_argv(user), command]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=timeout, check=False)

    def _ssh_options(self) -> list[str]:
        # The user's own SSH settings, such as a jump host, must not apply to the lab.
        return [
            *("-F", "/dev/null"),
            *("-o", f"UserKnownHostsFile={self.known_hosts}"),
            *("-o", "StrictHostKeyChecking=yes"),
            *("-o", "IdentitiesOnly=yes"),
        ]
