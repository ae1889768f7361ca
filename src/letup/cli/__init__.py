"""The `letup` command line. `main` finds the command in `commands/`, and `views/` renders it."""
