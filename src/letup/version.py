"""The version of letup. The build reads it from here."""

VERSION = "0.3.0"
