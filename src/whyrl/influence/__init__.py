"""The action influence model (Madumal et al., 2020). Arrays in, frozen results out."""
