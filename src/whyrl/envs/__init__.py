"""Gymnasium environments, seen as named variables and actions."""
