"""Rules that hold whatever the models believe."""
