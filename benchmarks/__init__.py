"""Benchmarks and fault-injection runs. They start their own servers on loopback and stop by themselves."""
