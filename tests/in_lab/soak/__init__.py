"""Random operations and faults on three engines under load. tests/in_lab/test_soak.py runs them."""
