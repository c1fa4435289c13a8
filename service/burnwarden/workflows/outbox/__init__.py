"""The worker that claims, executes and retries actions."""
