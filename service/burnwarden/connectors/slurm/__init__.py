"""The Slurm backend, which uses Slurm's commands or slurmrestd."""
