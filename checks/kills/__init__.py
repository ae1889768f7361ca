"""Kills letup again and again, and fills its disk, to check that no work is lost."""
