# systemctl ignores a request from a chroot, so it runs in the mount namespace of the host's init process.
output=$(nsenter -t 1 -m -- systemctl reboot 2>&1)
exit_with_output $? "$output"
