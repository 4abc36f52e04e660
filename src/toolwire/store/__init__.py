"""Records and operators' overrides: claims, the call log and keys. Tools themselves are never stored."""
