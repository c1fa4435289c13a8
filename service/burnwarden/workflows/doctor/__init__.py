"""Read-only checks of a configuration against the live servers, with a suggested fix for each problem."""
