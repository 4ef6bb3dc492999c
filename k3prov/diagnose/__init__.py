"""From the logs of an engine's ranks to the first cause of its failure.

files, sieve -> scan -> blame: the lines that may matter, what each run of each log shows, and what came first.
"""
