"""The images that a host holds, and the room for more."""

from dataclasses import dataclass

from k3prov.probe.recording import Recording


@dataclass(frozen=True)
class ImageStore:
    pass


def read_image_store(recording: Recording) -> ImageStore:
    return ImageStore()
