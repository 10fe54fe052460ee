"""Problem to variants, a module per family."""
