"""The download folder: name clashes, partial files and the manifest."""
