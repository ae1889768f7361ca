"""Reads and writes tables: CSV, TSV, JSON, JSON Lines, Parquet, xlsx and data frames.

    reading        opens any of them as a `Table`, whose header has the columns that are wanted
    writing        writes rows in the format that a file's ending names
    cells          a cell's value, and the text that it shows

The other modules read one format each. `fetch` uses those directly, since a list of URLs needs no
header, and finds its layout from the first URL.
"""
