# The report is stored on the host's disk, because a reboot clears /run and the kernel's log.
root=$(get_driver_root)
name=nvidia-bug-report-$BURNWARDEN_TASK_ID.log
mkdir -p "$HOST_ROOT$REPORT_DIRECTORY"
dmesg > "$HOST_ROOT$REPORT_DIRECTORY/dmesg-$BURNWARDEN_TASK_ID.log"
xids=$(grep 'NVRM: Xid' "$HOST_ROOT$REPORT_DIRECTORY/dmesg-$BURNWARDEN_TASK_ID.log" | tail -n 15)
if output=$(timeout 480 chroot "$root" nvidia-bug-report.sh --safe-mode --output-file "/tmp/$name" 2>&1) &&
  output=$(mv "$root/tmp/$name.gz" "$HOST_ROOT$REPORT_DIRECTORY/" 2>&1); then
  exit_with_output 0 "$xids
The report is $BURNWARDEN_TASK_NODE:$REPORT_DIRECTORY/$name.gz"
fi
exit_with_output 1 "$output
$xids"
