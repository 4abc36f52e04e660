"""Keeps a `Service` in step with the files and sources that define it."""
