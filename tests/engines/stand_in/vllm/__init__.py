"""Stands in for vLLM where it is not installed, as far as starting its engine's process goes."""

import multiprocessing
import os


def get_mp_context():
    return multiprocessing.get_context(os.environ.get("VLLM_WORKER_MULTIPROC_METHOD", "fork"))
