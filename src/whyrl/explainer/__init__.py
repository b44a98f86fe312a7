"""Fit, ask, check, save and load: the object that users hold."""
