"""Labels, training, and the saved classifier."""
