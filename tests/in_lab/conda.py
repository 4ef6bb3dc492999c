"""Programs from conda-forge that Debian lacks."""

import shutil

from tests.lab.cache import cached
from tests.lab.shell import call
from tests.shared import left_out


def host_prefix(name):
    """Where a lab host must see the environment, since conda writes that path into its files."""
    return f"/opt/k3prov-lab/{name}"


def conda_environment(name, *packages):
    def build(folder):
        if not shutil.which("micromamba"):
            left_out(f"needs micromamba, to install {name}")
        places = ("--prefix", folder / "env", "--relocate-prefix", host_prefix(name))
        call("micromamba", "create", "--yes", *places, "--channel=conda-forge", *packages)

    return cached(name, build, packages) / "env"
