"""The HTTP face of a service: authenticate, decode, call, encode."""
