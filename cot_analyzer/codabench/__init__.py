"""The Codabench entry: what runs in the challenge, and what builds and checks it."""
