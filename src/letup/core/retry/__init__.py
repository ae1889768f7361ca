"""Whether a failed call is retried, and after how long."""
