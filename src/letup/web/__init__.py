"""Builds pages that are each one offline HTML file: the calculator, and simulation reports.

The sources are plain JavaScript modules, so `document` can inline them with no build tool.
"""
