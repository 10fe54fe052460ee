"""The folder of a rollout run."""
