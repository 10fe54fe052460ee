"""Hashes that are the same on every machine and in every release: ids, seeds and fingerprints."""

import hashlib
import json


def digest(*parts: object, length: int = 16) -> str:
    """Hexadecimal SHA-256 prefix of JSON-serialisable parts."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:length]


def derive_seed(*parts: object) -> int:
    """A 31-bit seed. vLLM gives sample i the stream of `seed + i`, so seeds must not be neighbours."""
    return int(digest(*parts, length=8), 16) >> 1


def problem_id_of(problem: str) -> str:
    """The id of a problem that came without one. Spacing and line ends do not matter."""
    return digest(" ".join(problem.split()), length=12)
