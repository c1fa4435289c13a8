"""Guard admission, the node watcher, and the cordon, drain and health handlers."""
