"""The private folder in which one program's copies keep their file, and its removal.

A program is a process with all that it forks or spawns. Each process *holds* the folder by a shared
lock, which a forked child inherits and which ends with the process, however that ends. A folder
that nobody holds is removed by the last process to exit, or by the next program that makes one.

A copy may also turn up when nobody holds the folder, as a saved pickle can. Such a folder is marked
as *lasting*, and stays until all that is spent in it has expired. Then it holds nothing of use.
"""

import os
import shutil
import socket
import stat
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2s
from multiprocessing.util import Finalize
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, TypeVar

from letup import database
from letup.copies import workers
from letup.errors import InputError, StoreError
from letup.store.file import clock
from letup.store.file.table import KEPT_FOR, LimitsFile

Result = TypeVar("Result")

_PREFIX, _FILE, _LOCK, _LASTING = "letup-copies-", "limits.db", "lock", "lasting"
_ADVICE = 'give the guard a name and a store, such as store="{}"'


class Program(NamedTuple):
    """Where the folder of one program goes.

    Attributes:
        temp: The temporary folder, or `None` if there is none that can be written.
        token: Names the program.
        holder: The id of the process that holds the folder for as long as the program runs.
    """

    temp: str | None
    token: str
    holder: int | None


class FolderAddress(NamedTuple):
    """A folder's path, and what tells its `machine` from any other."""

    path: str | None
    machine: str


_program: Program | None = None
_folders: dict[FolderAddress, "PrivateFolder"] = {}


def this_program() -> Program:
    """The program that this process belongs to."""
    global _program
    if _program is None:
        token = blake2s(workers.family_secret(), digest_size=12).hexdigest()
        _program = Program(_temporary_folder(), token, None if workers.is_worker() else os.getpid())
    return _program


def join(program: Program) -> None:
    """Makes a spawned worker a part of its parent's program."""
    global _program
    _program = program


def own_address() -> FolderAddress:
    """The address of this program's folder. A process that has become another user has its own."""
    return _address(this_program(), _user())


def folder_at(address: FolderAddress) -> "PrivateFolder":
    """This process's use of a folder. Raises `StoreError` if the folder cannot be here."""
    if address not in _folders:
        if address.path is None:
            raise StoreError(
                "the copies of a guard share its rate and quotas through a temporary file, and no "
                f"folder for that can be written: set TMPDIR, or {_ADVICE.format('limits.db')}"
            )
        if address.machine != _machine(Path(address.path).parent, _user()):
            raise StoreError(
                "this guard was copied from another machine, container or user, so it "
                f"needs a store to share its rate and quotas: {_ADVICE.format('redis://...')}"
            )
        _folders.setdefault(address, PrivateFolder(Path(address.path)))
    return _folders[address]


def read_clock() -> clock.Reading:
    """Gives a row the time of the local limiters, which is the same in all processes of a boot."""
    now = perf_counter()
    return clock.Reading("", now, now)


class PrivateFolder:
    """One process's hold on a folder, and its connection to the `file` in it."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, LimitsFile(path / _FILE)
        self._held: tuple[int, os.stat_result] | None = None
        self._lock, self._in_use = threading.RLock(), False
        self._is_lasting = False

    def run(self, work: Callable[[], Result], wait: float = 1.0) -> Result:
        """Holds the folder, and does some `work` in it, for one thread at a time.

        Raises:
            LockedFile: Another thread kept it for `wait` seconds, or a finalizer or a signal
                handler has interrupted this thread's own use.
            StoreError: The folder cannot be made, or is not private.
        """
        lock = self._lock
        try:
            if not lock.acquire(timeout=wait) or self._in_use:
                raise database.LockedFile(f"{self.path} is in use")
            try:
                self._in_use = True
                self._renew_hold()
                return work()
            finally:
                self._in_use = False
        except (OSError, InputError) as error:
            raise StoreError(f"the copies of a guard cannot share its limits: {error}") from error
        finally:
            try:  # noqa: SIM105 (an interrupt in `suppress` would leave the lock held)
                lock.release()
            except RuntimeError:  # it was not acquired
                pass

    def hold(self, lasting: bool) -> None:
        """Holds the folder, and perhaps marks it as lasting. It raises as `run` does."""
        if lasting or not self._is_held():
            self.run(self._make_lasting if lasting else self._renew_hold)

    def close(self) -> None:
        """Lets go of the folder, and removes it if nobody else can need it."""
        if self._is_held():
            with suppress(StoreError):
                self.run(self._close)

    def _close(self) -> None:
        self.file.close()
        self._let_go()
        _remove_if_unused(self.path)

    def _make_lasting(self) -> None:
        self._is_lasting = True
        (self.path / _LASTING).touch(0o600)

    def _renew_hold(self) -> None:
        """Makes and locks the folder, also after it was deleted or a daemon closed every file."""
        is_new = False
        while not self._is_held():
            self._let_go()
            if (self.path / _LASTING).exists():  # its times may be those of an earlier boot
                _remove_if_unused(self.path)
            with suppress(FileExistsError):
                self.path.mkdir(0o700, parents=True)
                is_new = True
            with suppress(FileNotFoundError):  # another process has removed it since
                _check_private(self.path)
                lock = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
                self._held = lock, os.fstat(lock)
                if not _try_lock(lock, exclusive=False):
                    self._let_go()
                    raise database.LockedFile(f"{self.path} is being removed")
        if is_new:
            is_own = this_program().holder == os.getpid() and str(self.path) == own_address().path
            if self._is_lasting or not is_own:
                self._make_lasting()
            _sweep(self.path.parent)

    def _is_held(self) -> bool:
        try:
            return self._held is not None and all(
                os.path.samestat(self._held[1], now)
                for now in (os.fstat(self._held[0]), os.lstat(f"{self.path}/{_LOCK}"))
            )
        except OSError:
            return False

    def _let_go(self) -> None:
        held, self._held = self._held, None
        with suppress(OSError):
            if held and os.path.samestat(held[1], os.fstat(held[0])):  # or it is not ours any more
                os.close(held[0])


def _temporary_folder() -> str | None:
    """Finds a temporary folder to write in. A container with a read-only disk has /dev/shm."""
    folders = ["/dev/shm"]
    with suppress(OSError):
        folders.insert(0, tempfile.gettempdir())
    return next((str(Path(it).absolute()) for it in folders if os.access(it, os.W_OK)), None)


def _user() -> int:
    return 0 if sys.platform == "win32" else os.geteuid()


@cache
def _address(program: Program, user: int) -> FolderAddress:
    if program.temp is None:
        return FolderAddress(None, "")
    path = Path(program.temp, f"{_PREFIX}{user}-{program.token}")
    return FolderAddress(str(path), _machine(path.parent, user))


def _machine(temp: Path, user: int) -> str:
    """Names the machine, the container and the user. A host name alone may not be unique."""
    facts: list[object] = [socket.gethostname(), user]
    with suppress(OSError):
        facts += temp.stat().st_dev, temp.stat().st_ino
        facts.append(Path("/etc/machine-id").read_bytes())
    return blake2s(repr(facts).encode(), digest_size=12).hexdigest()


def _check_private(path: Path) -> None:
    """Raises unless it is a real folder that only this user can enter."""
    status = path.lstat()
    others_may = sys.platform != "win32" and (status.st_uid != _user() or status.st_mode & 0o077)
    if others_may or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{path} is not a private folder of this user")


def _try_lock(descriptor: int, exclusive: bool) -> bool:
    """Locks a file unless that would wait. Windows needs no lock: it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_NB | (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH))
        except BlockingIOError:
            return False
    return True


def _sweep(temp: Path) -> None:
    """Removes what earlier programs have left."""
    for path in temp.glob(f"{_PREFIX}{_user()}-*"):
        _remove_if_unused(path)


def _remove_if_unused(path: Path) -> None:
    with suppress(OSError, StoreError):
        _check_private(path)
        with (path / _LOCK).open("ab") as lock:
            if not _try_lock(lock.fileno(), exclusive=True):
                return
            if not os.path.samestat(os.fstat(lock.fileno()), (path / _LOCK).stat()):
                return  # another process has made the folder anew
            if (path / _LASTING).exists() and _has_spending(path):
                return
            if sys.platform == "win32":
                lock.close()
                (path / _LOCK).unlink()  # which raises if anyone holds the folder
            # With another name, no process can begin to use a folder that is half gone.
            shutil.rmtree(path.rename(f"{path}-{os.urandom(4).hex()}"))


def _has_spending(path: Path) -> bool:
    """Whether anything in the file still counts. A row from the future is from an earlier boot."""
    try:
        rows = LimitsFile(path / _FILE).read_all()
    except InputError:  # missing or damaged
        return False
    now = perf_counter()
    is_this_boot = all(row.uptime <= now for row in rows)
    return is_this_boot and any(now < row.expires - KEPT_FOR for row in rows)


def close_all() -> None:
    """Lets go of every folder at exit, once multiprocessing has ended or awaited the workers."""
    if workers.has_workers():
        Finalize(None, _close_now, exitpriority=-1)
    else:
        _close_now()


def _close_now() -> None:
    for folder in list(_folders.values()):
        folder.close()


def _after_fork() -> None:
    for folder in _folders.values():
        folder._lock, folder._in_use = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
