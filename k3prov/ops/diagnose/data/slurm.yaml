# Why Slurm, or a job that k3prov exported, ended an engine.

slurm-time-limit:
  phrases: [DUE TO TIME LIMIT]
  cause: The job reached its time limit, and Slurm ended it.
  fix: Submit it again. For longer jobs, raise k3prov_slurm_time as far as the partition allows.
  source: the messages of Slurm
slurm-preempted:
  phrases: [DUE TO PREEMPTION]
  cause: Slurm gave the job's nodes to a job of higher priority.
  fix: Use a partition or QOS whose jobs are not preempted, with k3prov_slurm_partition or k3prov_slurm_options.
  source: the messages of Slurm
slurm-node-failed:
  phrases: [DUE TO NODE FAILURE]
  cause: A node of the job failed, though maybe not the one that logged this.
  fix: sinfo --list-reasons names the node. Slurm requeues the job on others.
  source: the messages of Slurm
slurm-job-failed:
  kind: symptom
  phrases: ["k3prov: Failed: "]
  cause: The job could not start or keep its ranks, for the reason in the line.
  fix: If a rank exited or never answered, give diagnose the job's folder in logs/, which has each rank's output.
  source: the scripts of k3prov export
