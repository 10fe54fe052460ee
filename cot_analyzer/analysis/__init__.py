"""Analyses saved cases with the heavier tools: Math-Verify, spaCy, an embedder, a cache and workers."""
