"""Small function approximators that are stored as plain arrays and run on NumPy alone."""
