"""Tables in any file format: finding them, reading their rows, and writing them."""
