"""Sync the error budget ledgers, and decide whether each scope may change."""
