"""Speed ratios against peers (`python -m benchmarks`) and a long fuzzing run (`python -m benchmarks.fuzz`)."""
