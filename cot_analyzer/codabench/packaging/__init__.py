"""Builds the ZIP, and checks it as the challenge would run it."""
