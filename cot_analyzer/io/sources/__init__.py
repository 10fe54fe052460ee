"""What other tools and servers save, and our own record, as rollouts."""
