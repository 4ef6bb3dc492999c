"""Decides what `prune` and `down --purge` remove. k3prov/agent/prune/ lists and removes it."""
