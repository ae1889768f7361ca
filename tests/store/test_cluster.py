"""A guard on a cluster whose nodes fail, and whose keys move."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

import letup
from letup.store.redis import clients
from tests.rig.redis import redis_cluster
from tests.store.scenes import eventually, holding, read_status

NAME = "b"  # its slot is on the first node


def cluster(node, *words):
    return node.client.execute_command("CLUSTER", *words)


def works(guard):
    with suppress(letup.StoreError):
        return guard.call(bool, 1)


@pytest.mark.parametrize("fault", ["killed", "frozen"])
@pytest.mark.usefixtures("one_second")
def test_a_guard_follows_a_failover_of_the_node_in_its_url(fault):
    with redis_cluster(spare=1) as (first, second, _, replica), ExitStack() as stack:
        first_id = cluster(first, "MYID")
        eventually(lambda: first_id in cluster(replica, "NODES"))
        cluster(replica, "REPLICATE", first_id)
        eventually(lambda: replica.client.info()["master_link_status"] == "up")
        guard = letup.Guard(on=OSError, name=NAME, store=first.url, rate=99, on_store_error="raise")
        guard.call(int)
        first.kill() if fault == "killed" else stack.enter_context(first.frozen())
        cluster(replica, "FAILOVER", "TAKEOVER")
        eventually(lambda: cluster(second, "SLOTS")[0][2][1] == replica.port)
        assert eventually(lambda: works(guard), seconds=60)
        assert replica.scripts_run()


def test_the_limits_hold_while_a_guards_keys_move_to_another_node(monkeypatch):
    monkeypatch.setattr(clients, "_TRIES_WHILE_KEYS_MOVE", 800)  # a slow machine moves slowly
    with redis_cluster() as (source, target, third), ThreadPoolExecutor() as pool:
        events = []
        settings = {"name": NAME, "concurrency": 2, "on_event": events.append}
        guard = letup.Guard(on=OSError, store=source.url, **settings)
        slot, target_id = cluster(source, "KEYSLOT", NAME), cluster(target, "MYID")

        def move(part):
            key = f"letup:1:{{{NAME}}}:{part}"
            source.client.migrate("127.0.0.1", target.port, key, 0, 5000)

        with holding(guard):
            cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
            cluster(source, "SETSLOT", slot, "MIGRATING", target_id)
            move("members")
            errors = source.client.info()["total_error_replies"]
            call = pool.submit(guard.call, read_status, third.url)
            eventually(lambda: source.client.info()["total_error_replies"] > errors)
            move("state")
            for node in (target, source, third):
                cluster(node, "SETSLOT", slot, "NODE", target_id)
            [status] = call.result(30)
        assert (status["in_flight"], events) == (2, [])
