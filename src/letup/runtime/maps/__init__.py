"""`Guard.map` and `Guard.amap`: a batch of items through one guard."""
