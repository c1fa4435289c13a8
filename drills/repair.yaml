title: A node is cordoned, load-tested and returned, with no reset or reboot
kind: repair
schedule: "0 13 * * 3"
