"""`letup --show-completion` and `--install-completion`, with the scripts that click generates."""

import os
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from letup.cli.output import printable
from letup.errors import InputError, unknown_name

VARIABLE = "_LETUP_COMPLETE"
"""The environment variable through which a script asks for completions."""

_FILES = {  # in the home folder: the script, and the start-up file that must load it, if any
    "bash": (".bash_completions/letup.sh", ".bashrc"),
    "zsh": (".zfunc/_letup", ".zshrc"),
    "fish": (".config/fish/completions/letup.fish", None),
    "powershell": (".config/powershell/letup.ps1", None),
}


def login_shell() -> str:
    name = Path(os.environ.get("SHELL", "powershell" if os.name == "nt" else "bash")).stem
    return "powershell" if name == "pwsh" else name


def script(root: click.Command, shell: str) -> str:
    completer = get_completion_class(shell)
    if completer is None:
        raise unknown_name("shell", shell, _FILES)
    return completer(root, {}, "letup", VARIABLE).source()


def install(root: click.Command, shell: str) -> None:
    """Writes the script, and has the shell load it. Doing it twice adds nothing."""
    source = script(root, shell)
    name, startup = _FILES[shell]
    path = Path.home() / name
    load = f'. "$HOME/{name}"'
    if shell == "zsh":
        load = f"(( $+functions[compdef] )) || {{ autoload -Uz compinit; compinit; }}; {load}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
        if startup:
            with (Path.home() / startup).open("a+b") as file:
                file.seek(0)
                if name.encode() not in file.read():
                    file.write(f"\n{load}\n".encode())
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    step = f"Add {load} to your $PROFILE." if shell == "powershell" else "Restart your shell."
    print(f"Wrote {printable(str(path))}. {step}")
