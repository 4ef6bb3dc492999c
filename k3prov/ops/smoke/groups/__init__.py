"""The test groups. Each has a function `run`, which takes a CaseRunner."""
