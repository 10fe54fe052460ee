"""Rollout to trace: sections, steps and answers."""
