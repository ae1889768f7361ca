"""The kind of store that is a Redis or Valkey server."""
