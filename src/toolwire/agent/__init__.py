"""The model loop, and the models that it can drive."""
