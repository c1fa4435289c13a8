"""Clients for external systems, one module or package per system."""
