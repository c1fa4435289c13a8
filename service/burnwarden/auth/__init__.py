"""Tokens, roles and sessions, which resolve a request to an actor."""
