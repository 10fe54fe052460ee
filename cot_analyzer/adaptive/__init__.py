"""Policies that look at a case's verdict to decide what to sample next."""
