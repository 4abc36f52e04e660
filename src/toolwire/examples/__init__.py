"""Working services that ship with the package."""
