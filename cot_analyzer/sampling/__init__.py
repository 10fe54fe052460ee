"""Which rollouts a case needs, and the loop that gets them from an engine."""
