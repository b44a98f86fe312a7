"""The data that everything shares, and its reader and writer."""
