"""Reaching a deployment's servers from a controller that has only SSH, and watching its hosts meanwhile."""
