"""Sends the warnings of a batch that a program runs to the `letup` logger."""


def log_warning(text: str) -> None:
    import logging  # the commands print their warnings, and start sooner without it

    logging.getLogger("letup").warning(text)
