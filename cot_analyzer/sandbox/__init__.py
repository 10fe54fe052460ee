"""Runs the Python that a model writes: a Jupyter kernel per rollout, inside a sandbox."""
