set -u
MESSAGE_FILE=${MESSAGE_FILE:-/dev/termination-log}
INCONCLUSIVE=75

# Exits with code $1. The end of the text $2 becomes the task's output.
exit_with_output() {
  printf '%s\n' "$2"
  printf '%s\n' "$2" | tail -c 4000 > "$MESSAGE_FILE"
  exit "$1"
}

# Prints the root of the driver's files: the GPU Operator's driver container, or else the host.
get_driver_root() {
  if [ -e "$HOST_ROOT$DRIVER_ROOT/usr/bin/nvidia-smi" ]; then echo "$HOST_ROOT$DRIVER_ROOT"; else echo "$HOST_ROOT"; fi
}
