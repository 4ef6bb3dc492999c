"""Connections between the hosts of one staging run."""
