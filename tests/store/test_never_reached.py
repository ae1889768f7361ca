"""A process gets a share of the limits in an outage only if it has reached the store before."""

import gc
import multiprocessing
import time

import pytest

import letup
import letup.jobs
from letup.fetch import download
from tests.rig.programs import free_port
from tests.rig.programs import letup as run_letup
from tests.rig.redis import proxy
from tests.rig.scripted import scripted
from tests.send.batch import batch  # noqa: F401
from tests.store.memory import MemoryStorage
from tests.store.scenes import eventually, read_status

pytestmark = pytest.mark.filterwarnings("ignore:letup.*limits are not shared:RuntimeWarning")


def guard_on(store, name="api", **settings):
    return letup.Guard(on=OSError, name=name, store=store, rate=900, **settings)


def error_of(guard):
    try:
        guard.call(int)
    except letup.StoreError as error:
        return str(error)


def test_every_call_fails_until_the_store_has_answered():
    storage = MemoryStorage({})
    storage.down, guard = True, guard_on(storage)
    for view in (guard, guard, guard.using(key="acme"), guard_on(storage, "other")):
        assert error_of(view).endswith("the store in memory is out of reach (it is down)")
    storage.down = False
    eventually(lambda: not error_of(guard))
    storage.down = True
    assert not error_of(guard)


def test_a_key_or_guard_that_is_new_in_an_outage_gets_a_share():
    limits = {}
    storages = [MemoryStorage(limits) for _ in range(3)]
    for storage in storages:
        guard = guard_on(storage)
        guard.call(int)
    storage.down = True
    for new in (guard.using(key="acme"), guard_on(storage, "other")):
        new.call(int)
        assert new.stats().rate == pytest.approx(300)


def test_a_store_stays_reached_when_its_last_guard_has_gone(own_server):
    guard_on(own_server.url, lease=0.1).call(int)
    time.sleep(1.1)
    gc.collect()
    own_server.kill()
    assert not error_of(guard_on(own_server.url))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_in_an_outage_does_not_get_its_parents_share():
    storage, context = MemoryStorage({}), multiprocessing.get_context("fork")
    guard, errors = guard_on(storage), context.SimpleQueue()
    guard.call(int)
    storage.down = True
    assert not error_of(guard)
    child = context.Process(target=lambda: errors.put(error_of(guard)))
    child.start()
    child.join()
    assert "out of reach" in errors.get()


@pytest.mark.usefixtures("one_second")
def test_a_first_connection_may_take_longer_than_a_later_request(server, name):
    delays = [0.6, 0.6]
    with proxy(server, lambda: delays and time.sleep(delays.pop())) as url:
        assert not error_of(guard_on(url, name))


def test_commands_stop_before_they_send_or_write_anything(batch, tmp_path):  # noqa: F811
    store = f"redis://127.0.0.1:{free_port()}"
    message = f"letup: the store at {store[8:]} is out of reach (Connection refused)\n"
    batch.write({"n": 1})
    with scripted(200) as site:
        sent = batch.send(site.url, "--store", store)
        fetched = run_letup("fetch", site.url, "-o", tmp_path / "files", "--store", store)
        with pytest.raises(letup.StoreError):
            download(site.url, tmp_path / "files", store=store)
    assert (sent.status, sent.err) == (fetched.returncode, fetched.stderr) == (1, message)
    assert (site.seen, list(tmp_path.iterdir())) == ([], [batch.input])


def test_the_check_of_a_command_is_not_shown_as_a_guard(own_server, tmp_path):
    with scripted(200) as site:
        download(site.url, tmp_path, store=own_server.url)
    assert [row["name"] for row in read_status(own_server.url)] == [site.url]


def test_a_worker_stops_and_leaves_its_jobs(tmp_path):
    queue, storage, runs = letup.jobs.Queue(tmp_path / "jobs.db"), MemoryStorage({}), []
    queue.put("a job")
    storage.down = True
    with pytest.raises(letup.StoreError, match="it is down"):
        queue.work(runs.append, guard_on(storage), until_empty=True)
    queue.work(runs.append, guard_on(MemoryStorage({})), until_empty=True)
    assert [(job.payload, job.attempts) for job in runs] == [("a job", 1)]


def test_a_file_in_a_missing_folder_is_an_error(tmp_path):
    assert "cannot be used" in error_of(guard_on(tmp_path / "typo" / "limits.db"))
