"""Answers the completion scripts that letup 0.1.0 installed, which speak typer's protocol.

Such a script sets `_LETUP_COMPLETE` to `complete_SHELL`, where click's sets `SHELL_complete`. It
also passes the command line in other variables, and expects another form of reply.
"""

import os
import re
import shlex

import click
from click.shell_completion import ShellComplete, split_arg_string

from letup.cli.completion import VARIABLE, script

Choices = dict[str, str]
"""Each word that fits, with its help. With none, the shell offers file names."""


def reply(root: click.Command, instruction: str) -> int:
    """Prints the reply to an instruction such as `complete_zsh`, and returns the exit status."""
    action, _, shell = instruction.replace("pwsh", "powershell").partition("_")
    if action == "source":
        print(script(root, shell))
        return 0
    choices = _choices(root, *_typed(shell))
    if shell == "fish" and os.environ.get("_TYPER_COMPLETE_FISH_ACTION") == "is-args":
        return int(not choices)
    if shell == "zsh":
        print(_zsh_command(choices))
        return 0
    form = {"fish": "{}\t{}", "powershell": "{}:::{}"}.get(shell, "{}")
    for word, text in choices.items():
        print(form.format(word, text or " "))  # PowerShell rejects an empty help
    return 0


def _typed(shell: str) -> tuple[list[str], str]:
    """The finished arguments, and the word at the cursor."""
    if shell == "bash":
        words = [*split_arg_string(os.environ["COMP_WORDS"]), ""]
        cursor = min(int(os.environ["COMP_CWORD"]), len(words) - 1)
        return words[1:cursor], words[cursor]
    line = os.environ.get("_TYPER_COMPLETE_ARGS", "")
    words = split_arg_string(line)[1:]
    if shell == "powershell":
        unfinished = bool(os.environ.get("_TYPER_COMPLETE_WORD_TO_COMPLETE"))
    else:
        unfinished = not line.endswith(" ")
    return (words[:-1], words[-1]) if words and unfinished else (words, "")


def _choices(root: click.Command, arguments: list[str], word: str) -> Choices:
    items = ShellComplete(root, {}, "letup", VARIABLE).get_completions(arguments, word)
    return {it.value: " ".join((it.help or "").split()) for it in items if it.type == "plain"}


def _zsh_command(choices: Choices) -> str:
    """A command for the script to evaluate. `_arguments` evaluates each choice once more."""
    if not choices:
        return "_files"
    pairs = (
        re.sub(r"\W", r"\\\g<0>", f"{word}:{text}".rstrip(":")) for word, text in choices.items()
    )
    return "_arguments " + shlex.quote(f"*: :(({' '.join(pairs)}))")
