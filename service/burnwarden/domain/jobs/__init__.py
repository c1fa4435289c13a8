"""Job runs, their terminations, and the attribution of failures."""
