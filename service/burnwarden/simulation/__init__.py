"""The virtual-clock simulator, and `explain` and `replay`, which run on it. It does no I/O."""
