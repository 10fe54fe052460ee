"""The work behind the public functions and the commands, each piece across several stages."""
