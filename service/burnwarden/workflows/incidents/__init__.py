"""The unit of work that applies events to incidents, operator commands and timers."""
