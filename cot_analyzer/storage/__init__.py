"""Readers for the formats that users bring, and writers for ours."""
