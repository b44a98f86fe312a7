"""The user's agent, behind one small protocol."""
