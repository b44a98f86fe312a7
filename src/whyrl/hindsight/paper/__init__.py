"""The explanatory world model as Corcoll and Vicente published it. Only `model` loads without PyTorch."""
