"""Fakes of the services that cannot run here. Each rejects the requests that the real service rejects."""
