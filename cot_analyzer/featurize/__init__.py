"""The traces of a case to numbers, a module per group."""
