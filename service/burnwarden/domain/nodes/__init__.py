"""The fleet's nodes, and the guards that limit cordons."""
