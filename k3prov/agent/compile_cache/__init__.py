"""Copies compile caches from host to host."""
