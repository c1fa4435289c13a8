root=$(get_driver_root)
run_nvidia_smi() { chroot "$root" nvidia-smi "$@" 2>&1; }
selection=${BURNWARDEN_TASK_GPU_UUIDS:+--id=$BURNWARDEN_TASK_GPU_UUIDS}

# Persistence mode counts as a client of the GPU, and blocks the reset.
persistent_uuids=$(run_nvidia_smi $selection --query-gpu=uuid,persistence_mode --format=csv,noheader |
  sed -n 's/, Enabled$//p')
for uuid in $persistent_uuids; do run_nvidia_smi "--id=$uuid" --persistence-mode=0; done

# The GPU Operator's pods take some time to exit after the node's labels have changed.
attempt_count=1
while true; do
  output=$(run_nvidia_smi $selection --gpu-reset)
  exit_code=$?
  [ "$exit_code" -ne 0 ] && [ "$attempt_count" -lt 60 ] || break
  echo "$output" | grep -qiE 'in use|being used' || break
  attempt_count=$((attempt_count + 1))
  sleep 5
done

for uuid in $persistent_uuids; do run_nvidia_smi "--id=$uuid" --persistence-mode=1; done
[ "$exit_code" -eq 0 ] || exit_with_output 1 "$output"
query_output=$(run_nvidia_smi $selection --query) || exit_with_output 1 "$query_output"
exit_with_output 0 "$output"
