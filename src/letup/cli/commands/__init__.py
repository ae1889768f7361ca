"""One module per command. Each parses its flags, calls the library, and prints the result."""
