"""The whyrl command."""
