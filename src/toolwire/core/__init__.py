"""Tools, calls, results and the rules that hold them together. No I/O."""
