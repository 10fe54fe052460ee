"""From a case's counts and features to a probability, a verdict and its reasons."""
