"""Schedule and execute drills, and store their results."""
