"""Passes an image's layers from host to host, so that the registry sends each one once."""
