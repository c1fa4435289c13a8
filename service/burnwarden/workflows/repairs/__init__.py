"""Admits, executes and lists the tasks of repairs."""
