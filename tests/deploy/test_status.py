"""Status, from recordings of deployed hosts to its report."""

import json
import os
import time
from dataclasses import asdict, replace

import pytest

from k3prov import paths
from k3prov.deploy.files import host_files
from k3prov.deploy.lock import this_run
from k3prov.facts.answer import REPLY
from k3prov.recovery.on_host import note
from k3prov.report.status import status_report
from k3prov.status.trip import FOR_CHECKS, UPTIME
from tests.deploy.support import deploy
from tests.support import cluster_of, k3prov_json, machines, recorded_inventory
