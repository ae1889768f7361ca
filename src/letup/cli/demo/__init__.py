"""The parts of `letup demo`: images, a server with a limit, and two ways to download them."""
