"""Checks planned launches against the vLLM release of their own image. `make flags` runs it."""
