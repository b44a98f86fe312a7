"""The explanatory world model: from an event back to its causes, and from a reward to the actions that earned it."""
