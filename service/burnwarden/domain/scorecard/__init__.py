"""Reliability metrics for a period, in three separate layers: workload, fleet and facility."""
