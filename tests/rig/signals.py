"""The points at which Python may run a signal handler, as `sys.setprofile` reports them."""


def may_run_a_handler(event, arg):
    """As a function starts, or a built-in returns.

    `with` is meant to allow none between a built-in `__enter__` and the block. CPython 3.14 does,
    which breaks every lock (https://github.com/python/cpython/issues/148874), and 3.15 does not.
    """
    return event == "call" or (event == "c_return" and arg.__name__ != "__enter__")
