output=$(nv-hostengine 2>&1) || exit_with_output $INCONCLUSIVE "$output"
# Without --expectedNumEntities, the remaining GPUs could pass while one is missing.
output=$(dcgmi diag --run "$LEVEL" --expectedNumEntities "gpu:$BURNWARDEN_TASK_GPU_COUNT" 2>&1)
exit_code=$?
summary=$(echo "$output" | tr -s ' ' | grep -vE '^\+|GPU ?[0-9]+: Pass')
case $exit_code in
  205 | 226 | 237 | 238) exit_with_output 1 "$summary" ;;  # a test failed, or a GPU is lost or needs a reset
  0) ;;
  *) exit_with_output $INCONCLUSIVE "$summary
dcgmi exited with code $exit_code" ;;
esac
# dcgmi also exits with code 0 if it has skipped every hardware test.
echo "$summary" | grep -qiE '^\| ?(memory|diagnostic|targeted.stress|targeted.power) ?\| ?Pass' ||
  exit_with_output $INCONCLUSIVE "$summary
No hardware test has run"
exit_with_output 0 "$summary"
