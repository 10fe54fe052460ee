"""Cases and their verdicts to one HTML page."""
