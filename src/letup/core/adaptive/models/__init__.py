"""One model for each kind of limiter. None reads or writes another."""
