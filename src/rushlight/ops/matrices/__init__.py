"""Factorisations of batches of matrices. The `linalg` namespace is built on them, and loaded only when it is used."""
