"""Drill definitions, the state of a run, and the evaluation of its hops."""
