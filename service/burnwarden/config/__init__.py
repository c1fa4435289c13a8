"""The configuration schema, and the loaders for configuration, runbook, SLO and drill files."""
