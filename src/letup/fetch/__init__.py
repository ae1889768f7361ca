"""Downloads every file of a list, as fast as each server allows.

A row passes through the folders in this order:

    inputs/       parses the list, and validates each row
    storage/      gives the row its file name, and skips it if that file is already there
    transfer/     makes the request once `letup.batch` has scheduled it, and reads the response
    results/      records the outcome

The caller's thread reads the list, so that it may block or be interrupted. `engine` runs the other
steps on its own thread.
"""

from letup.fetch.api import download
from letup.fetch.results.summary import Failure, Summary

__all__ = ["Failure", "Summary", "download"]
