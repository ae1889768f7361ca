"""Makes the requests: from the rows of a table and a template, or from lines of JSON."""
