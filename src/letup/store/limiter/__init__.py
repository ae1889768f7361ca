"""The limiters that guards and the downloader use, and the session behind each of them."""
