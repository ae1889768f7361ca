"""`letup send` is killed, or runs out of disk. No result is lost, and none is written twice.

The server throttles some requests. It numbers those that it acts on, and each answer has that
number, so the results can be compared with what the server did.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from checks.kills.harness import PATIENCE, kill_repeatedly, small_disk
from tests.rig.scripted import reply, scripted

KILLS_PER_BATCH = 50
LINES_PER_KILL = 60


class Batch:
    """One input and its results. With `idempotent`, the server honours keys."""

    def __init__(self, folder, lines, idempotent=False, answer_size=100):
        self.folder, self.idempotent, self.answer_size = folder, idempotent, answer_size
        self.numbers = [number // 2 for number in range(lines)]  # each line is there twice
        self.acted = defaultdict(list)
        self.seen = set()
        self.draw, self.lock = random.Random(lines), threading.Lock()

    @contextmanager
    def serving(self):
        with scripted(self.answer) as server, tempfile.TemporaryDirectory() as inputs:
            self.input, self.output = Path(inputs, "in.jsonl"), self.folder / "out.jsonl"
            self.command = [
                *(sys.executable, "-m", "letup", "send", self.input, "-o", self.output),
                *("--url", server.url, "--concurrency", "8", "--no-adaptive", "--initial", "1ms"),
                *["--idempotent"] * self.idempotent,
            ]
            self.shuffle()
            yield self

    def answer(self, handler):
        key, number = handler.headers["Idempotency-Key"], json.loads(handler.seen.body)["n"]
        with self.lock:
            throttled, delay = self.draw.random() < 0.05, self.draw.uniform(0.005, 0.015)
            if not throttled and not (self.idempotent and key in self.acted):
                self.acted[key].append(number)
        time.sleep(delay)
        body = {"n": number, "key": key, "text": "x" * self.answer_size}
        reply(429 if throttled else 200, body=json.dumps(body).encode())(handler)

    def shuffle(self):
        self.draw.shuffle(self.numbers)
        self.input.write_text("".join(f'{{"n": {number}}}\n' for number in self.numbers))

    def verify_so_far(self):
        """Returns the whole lines of the results. A kill may have cut the last one."""
        texts = self.output.read_text().split("\n")[:-1] if self.output.exists() else []
        results = list(map(json.loads, texts))
        keys = [result["body"]["key"] for result in results if "body" in result]
        assert len(set(keys)) == len(keys), "an answer was written twice"
        assert len({it["line"] for it in results}) == len(results), "a line has two results"
        assert self.seen <= set(keys), "an answer has gone from the results"
        self.seen = set(keys)
        return results

    def finish_and_verify(self):
        """Returns how many lines were answered, and how many are in doubt."""
        ended = subprocess.run(self.command, capture_output=True, timeout=PATIENCE)
        results = self.verify_so_far()
        assert [it["line"] for it in results] == list(range(1, len(self.numbers) + 1)), ended
        acted = Counter(number for numbers in self.acted.values() for number in numbers)
        assert max(map(len, self.acted.values())) == 1, "a request was sent again"
        assert max(acted.values()) <= 2, "a request was sent under another key"
        for result, number in zip(results, self.numbers, strict=True):
            assert result.get("in_doubt") or result["body"]["n"] == number, result
        in_doubt = sum("in_doubt" in result for result in results)
        assert ended.returncode == bool(in_doubt)
        return Counter({"answered": len(results) - in_doubt, "in doubt": in_doubt})


def has_journal_open(pid):
    with suppress(OSError):
        return any(it.readlink().suffix == ".journal" for it in Path(f"/proc/{pid}/fd").iterdir())
    return False


def kill_one_batch(kills, idempotent):
    """`kills` is a range of seeds. The input is shuffled after each kill."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Batch(Path(folder), len(kills) * LINES_PER_KILL + 200, idempotent).serving() as batch,
    ):
        for kill in kills:
            # One kill in four comes while it recovers the journal and rewrites the results.
            progress = has_journal_open if kill % 4 == 0 else lambda pid: len(batch.acted)
            kill_repeatedly(batch.command, progress, 1, seed=kill, stderr=subprocess.DEVNULL)
            batch.verify_so_far()
            batch.shuffle()
        return batch.finish_and_verify()


def check_kills(kills):
    """Every other batch has --idempotent."""
    shares = [range(kills)[at : at + KILLS_PER_BATCH] for at in range(0, kills, KILLS_PER_BATCH)]
    with ThreadPoolExecutor(3) as threads:
        counts = list(threads.map(kill_one_batch, shares, cycle([False, True])))
    plain, keyed = sum(counts[::2], Counter()), sum(counts[1::2], Counter())
    assert not keyed["in doubt"]
    assert plain["in doubt"] <= 8 * kills, "more is in doubt than was ever in flight"
    return (
        f"{plain['answered']:,} answered and {plain['in doubt']:,} in doubt, none sent twice; "
        f"with --idempotent, {keyed['answered']:,} answered"
    )


def check_full_disk():
    """The disk grows by uneven steps, so that it fills up in many different writes."""
    draw, size, errors = random.Random(0), 8_000, 0
    with (
        small_disk(size) as (folder, resize),
        Batch(folder, 1000, answer_size=5000).serving() as batch,
    ):
        for step in range(40):
            ended = subprocess.run(batch.command, capture_output=True, text=True, timeout=PATIENCE)
            message = ended.stderr.splitlines()[-1]
            assert message.startswith(f"letup: cannot write {batch.output}"), ended.stderr
            assert "disk is full" in message or "No space left" in message, ended.stderr
            errors += ended.returncode == 1
            batch.verify_so_far()
            resize(size := size + draw.randrange(20_000 * (1 + step // 2)))
        assert batch.acted, "no request was sent before the disk was full"
        before = len(batch.acted)
        resize(100_000_000)
        assert batch.finish_and_verify()["answered"] == 1000, "an answer was lost"
    return f"{errors} clear errors, over {before} requests; all 1,000 answered, none sent twice"
