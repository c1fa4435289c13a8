"""Rollouts: planned work on many nodes, a few at a time."""
