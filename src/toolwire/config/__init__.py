"""Building a service from a file."""
