"""Prompts to generations: vLLM in process, OpenAI-compatible servers, transformers."""
