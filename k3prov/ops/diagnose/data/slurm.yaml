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
pyxis-missing:
  phrases: ["unrecognized option '--container-image"]
  cause: This Slurm has no pyxis plugin, so srun cannot start a container.
  fix: Export again with k3prov_slurm_runtime set to apptainer or podman, or have pyxis and enroot installed.
  source: the messages of Slurm
pyxis-import-failed:
  phrases: ["pyxis: failed to import docker image"]
  cause: enroot could not pull or unpack the image on this node.
  fix: The lines after it have enroot's reason. Check k3prov_image, the login in ~/.config/enroot/.credentials and the node's free space. An image by digest needs enroot 4. Or import it once, and name the file in k3prov_slurm_images.
  source: NVIDIA/pyxis pyxis_slurmstepd.c
slurm-job-failed:
  kind: symptom
  phrases: ["k3prov: Failed: "]
  cause: The job could not start or keep its ranks, for the reason in the line.
  fix: If a rank exited or never answered, give diagnose the job's folder in logs/, which has each rank's output.
  source: the scripts of k3prov export
