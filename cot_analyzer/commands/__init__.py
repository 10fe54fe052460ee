"""A module per command: the public function, whose parameters are its flags, and `main`, which prints the result.

Each imports its heavy parts when it runs, so that `--help` stays quick.
"""
