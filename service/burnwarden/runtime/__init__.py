"""Task supervision, scheduling, priorities and memory limits. It knows nothing about incidents."""
