"""Makes HTTP requests with libcurl, and decides what follows each response."""
