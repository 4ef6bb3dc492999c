"""Stages the images while the hosts download, copy and verify the weights."""

from k3prov.agent.weights.hub_errors import NO_IMAGE
from k3prov.common.stepper import Stepper
from k3prov.ops.stage import Calls
from k3prov.ops.stage.image.staging import ImageStaging
from k3prov.ops.stage.weights.coordinator import WeightsOutcome, stage_weights
from k3prov.plan.cluster import Cluster


def can_overlap(cluster: Cluster) -> bool:
    """Not under --upgrade, where an image that cannot be staged must leave the weights' pins as they are."""
    return not cluster.inventory.options.upgrade


def stage_together(cluster: Cluster, images: ImageStaging) -> Calls[WeightsOutcome]:
    """Raises ImageStagingError, and then leaves the weights' jobs running."""
    jobs = Stepper(stage_weights(cluster, images={}))
    while jobs.request and jobs.request.request["operation"] != "poll":
        jobs.send((yield jobs.request))
    yield from images.run()
    while jobs.request:
        jobs.send((yield jobs.request))
    outcome = jobs.result
    if str(NO_IMAGE) in (outcome.error, *outcome.errors.values()):
        outcome = yield from stage_weights(cluster, images.engine_references())
    outcome.changed |= images.changed
    outcome.called_hosts = True
    return outcome
