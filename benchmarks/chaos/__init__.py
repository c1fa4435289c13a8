"""Runs two replicas under crashes, suspensions and outages, and checks the guarantees from outside."""
