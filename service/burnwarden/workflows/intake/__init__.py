"""Webhook batching, alert assignment, heartbeats and reconciliation with Alertmanager."""
