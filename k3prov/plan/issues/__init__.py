"""Known issues: launches that are known to fail, and what k3prov does about each. They are in known.yaml."""
