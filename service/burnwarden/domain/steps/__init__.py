"""The runbook step kinds, their registry, and the runner that executes them."""
