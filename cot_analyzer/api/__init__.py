"""One function per command: paths or polars frames in, polars frames out."""
