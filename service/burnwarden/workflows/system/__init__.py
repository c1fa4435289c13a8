"""Replica mode, retention, Burnwarden's own metrics and database checks."""
