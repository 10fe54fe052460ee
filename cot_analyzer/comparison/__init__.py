"""Measures LLMs against each other and by family of perturbation, without the classifier."""
