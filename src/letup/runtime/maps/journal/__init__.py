"""The journal of a map, by which a rerun calls no item twice."""
