#!/bin/bash
# Usage: sbatch [OPTIONS] train.sbatch COMMAND...
# Submit it from a shared directory, with BURNWARDEN_URL and BURNWARDEN_TOKEN in the environment.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --comment="burnwarden/evict-after-checkpoint=true burnwarden/checkpoint-signal=B:USR1"

export CHECKPOINT_JOB_ID=$SLURM_JOB_ID
if [[ -n $SLURM_ARRAY_JOB_ID ]]; then
    CHECKPOINT_JOB_ID=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
fi
export CHECKPOINT_REQUEST_FILE=$PWD/checkpoint-request-$CHECKPOINT_JOB_ID

# `B:` sends the signal to this script alone, so a process that has no handler is never killed by it.
trap 'date +%s.%N > "$CHECKPOINT_REQUEST_FILE"' USR1
trap 'rm -f "$CHECKPOINT_REQUEST_FILE"' EXIT
: > "$CHECKPOINT_REQUEST_FILE"

# Bash runs a trap during `wait`, but not during a foreground command. A trap also ends the `wait`.
srun "$@" &
step_pid=$!
while kill -0 "$step_pid" 2> /dev/null; do
    wait "$step_pid"
done
wait "$step_pid"
