"""The README's table and picture: a download from nginx with `limit_req` as it ships.

Such a server answers a bare 503 to requests beyond its rate. No client is told the limit.
It is measured across a network and on loopback. This rewrites docs/images/stock-nginx.png from the
server's own log of the runs on loopback.
"""

from collections import Counter
from contextlib import nullcontext

from matplotlib.figure import Figure

from benchmarks.fetch import AIOHTTP, CURL, ROOT, TIME_LIMIT, compile_letup, letup, measure
from benchmarks.relay import ROUND_TRIP, relay
from benchmarks.table import print_table
from tests.rig.nginx import nginx

FILES, RATE, REFUSED = 500, 100, 503
ROUNDS = 3
STEP = 0.25
PICTURE = ROOT / "docs" / "images" / "stock-nginx.png"
CLIENTS = {"letup fetch": letup} | AIOHTTP | CURL
DISTANCES = {f"{ROUND_TRIP * 1000:.0f} ms away": relay, "on loopback": nullcontext}
COLOURS = {"letup fetch": "#0072b2"} | dict.fromkeys(AIOHTTP, "#d55e00")
"""The clients that the picture shows."""


def download(client, reach):
    with nginx(files=FILES, rate=RATE, status=REFUSED) as site, reach(site.url) as site.url:
        return measure(client, site, site.urls("rate")), site.requests()


def median_run(client, reach):
    runs = [download(client, reach) for _ in range(ROUNDS)]
    return sorted(runs, key=lambda pair: pair[0].seconds)[ROUNDS // 2]


def per_second(requests, status):
    """The rate of answers with this status in each step since the first request."""
    began = min(request.began for request in requests)
    steps = [(int((request.ended - began) / STEP), request.status) for request in requests]
    counts = Counter(steps)
    return [counts[step, status] / STEP for step in range(max(steps)[0] + 1)]


def draw(logs):
    figure = Figure(figsize=(9, 2.7), dpi=150, layout="constrained")
    served, refused = figure.subplots(1, 2, sharex=True)
    panels = [
        (served, 200, "Files a second"),
        (refused, REFUSED, f"Requests refused with {REFUSED}, a second"),
    ]
    for axes, status, title in panels:
        for name, colour in reversed(COLOURS.items()):
            rates = per_second(logs[name], status)
            edges = [step * STEP for step in range(len(rates) + 1)]
            axes.stairs(rates, edges, color=colour, linewidth=2, label=name, clip_on=False)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=11)
        axes.set(xlabel="seconds since the first request", xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    served.axhline(RATE, color="#555", linestyle=":", label="the server's limit")
    figure.legend(
        *served.get_legend_handles_labels(), loc="outside upper left", ncols=3, frameon=False
    )
    figure.savefig(PICTURE)


def cells(run, requests):
    refused = sum(request.status == REFUSED for request in requests)
    stopped = "stopped at " if run.seconds >= TIME_LIMIT else ""
    return run.files, f"{stopped}{run.seconds:.1f} s", f"{refused:,}"


def main():
    compile_letup()
    print(f"{FILES} files at {RATE} a second. The run with the median time of {ROUNDS}.\n")
    results = {
        (distance, name): median_run(client, reach)
        for distance, reach in DISTANCES.items()
        for name, client in CLIENTS.items()
    }
    header = ["server", "client", "files", "time", f"refused with {REFUSED}"]
    print_table(header, ((*names, *cells(*result)) for names, result in results.items()))
    draw({name: results["on loopback", name][1] for name in COLOURS})
    print(f"The picture is {PICTURE.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
