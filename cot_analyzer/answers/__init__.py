"""Finds the answer that a generation gives, and says when two answers are the same."""
