"""What a plan needs of the site under any scheduler."""

from collections.abc import Callable, Iterator

from k3prov.artifacts.models import draft_of
from k3prov.common.text import listed
from k3prov.render.export.model import PortableEngine, PortablePlan


def engine_needs(plan: PortablePlan, model: str, place: Callable[[PortableEngine], str]) -> Iterator[str]:
    """`place` says where an engine's nodes keep the weights."""
    yield f"The weights of {model} in {listed(dict.fromkeys(map(place, plan.engines)))}."
    yield from dict.fromkeys(need for engine in plan.engines for need in _draft(engine, place(engine)))
    volumes = (volume for engine in plan.engines for volume in engine.setup.volumes if not volume.create)
    if sources := dict.fromkeys(volume.source for volume in volumes):
        yield f"On every engine's node, to mount: {', '.join(sources)}."
    if any(engine.setup.needs_efa_image for engine in plan.engines):
        yield (
            "For EFA, a k3prov_image with libfabric and aws-ofi-nccl, which vLLM's own image lacks. "
            "Or export from the inventory of k3prov record, which mounts those of the nodes."
        )


def _draft(engine: PortableEngine, place: str) -> Iterator[str]:
    draft = draft_of(engine.head.argv)
    if draft and engine.setup.model_path:
        yield (
            f"Access to Hugging Face from every engine's node. The draft model {draft.id} is not in "
            "k3prov_model_path, so vLLM downloads it at launch."
        )
    elif draft:
        yield f"The draft model {draft.id} in {place}."
