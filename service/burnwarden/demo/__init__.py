"""The real service on a simulated fleet. Only the systems outside Burnwarden are simulated."""
