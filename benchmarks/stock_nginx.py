"""The README's table and picture: a download from nginx with `limit_req` as it ships.

Such a server answers a bare 503 to requests beyond its rate. No client is told the limit.
This rewrites docs/images/stock-nginx.png from the server's own log.
"""

from collections import Counter

from matplotlib.figure import Figure

from benchmarks.fetch import AIOHTTP, CURL, ROOT, TIME_LIMIT, compile_letup, letup, measure
from benchmarks.table import print_table
from tests.rig.nginx import nginx

FILES, RATE, REFUSED = 500, 100, 503
ROUNDS = 3
STEP = 0.25
PICTURE = ROOT / "docs" / "images" / "stock-nginx.png"
CLIENTS = {"letup fetch": letup} | AIOHTTP | CURL
COLOURS = {"letup fetch": "#0072b2"} | dict.fromkeys(AIOHTTP, "#d55e00")
"""The clients that the picture shows."""


def download(client):
    with nginx(files=FILES, rate=RATE, status=REFUSED) as site:
        return measure(client, site, site.urls("rate")), site.requests()


def median_run(client):
    runs = sorted((download(client) for _ in range(ROUNDS)), key=lambda pair: pair[0].seconds)
    return runs[ROUNDS // 2]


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


def row(name, run, requests):
    refused = sum(request.status == REFUSED for request in requests)
    stopped = "stopped at " if run.seconds >= TIME_LIMIT else ""
    return name, run.files, f"{stopped}{run.seconds:.1f} s", f"{refused:,}"


def main():
    compile_letup()
    print(f"{FILES} files at {RATE} a second. The run with the median time of {ROUNDS}.\n")
    results = {name: median_run(client) for name, client in CLIENTS.items()}
    header = ["client", "files", "time", f"refused with {REFUSED}"]
    print_table(header, (row(name, *result) for name, result in results.items()))
    draw({name: requests for name, (_, requests) in results.items()})
    print(f"The picture is {PICTURE.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
