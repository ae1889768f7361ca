from threading import Thread, Timer

from letup.runtime.backends.thread_signal import ThreadSignal


def ends(work):
    thread = Thread(target=work, daemon=True)
    thread.start()
    thread.join(30)
    return not thread.is_alive()


def test_a_wait_ends_even_if_its_time_passes_as_it_begins():
    """On Python 3.11, a `SimpleQueue` hangs in about one of 6,000 such waits."""

    def wait_often():
        for _ in range(20_000):
            ThreadSignal().wait(1e-9)
        ThreadSignal().wait(-1)

    assert ends(wait_often)


def test_a_signal_ends_a_wait_whether_it_comes_before_or_during_it():
    signal = ThreadSignal()
    signal.set()
    signal.set()
    assert ends(lambda: signal.wait(3600))
    Timer(0.01, signal.set).start()
    assert ends(lambda: signal.wait(3600))
