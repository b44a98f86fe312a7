"""Record, replay, and branch from a recorded step."""
