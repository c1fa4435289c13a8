"""Recorded alerts, run through the real decisions on a virtual clock."""
