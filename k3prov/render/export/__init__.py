"""The plan as files for Slurm or Kubernetes."""
