"""One function per command: paths or tables in, polars frames out."""
