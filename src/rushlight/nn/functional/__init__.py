"""The functional forms of the layers, a module to a family."""
