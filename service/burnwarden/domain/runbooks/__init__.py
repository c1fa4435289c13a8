"""The runbook model, its file format and its health queries."""
