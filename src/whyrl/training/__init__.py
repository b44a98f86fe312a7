"""Training agents with credit."""
