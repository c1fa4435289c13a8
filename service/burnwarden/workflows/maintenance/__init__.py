"""Planned work on nodes: starting, steering and advancing rollouts."""
