"""`letup fetch` beside curl, aria2 and img2dataset, on a list with the faults of a real one.

There are 3,000 real images: 2,000 with no limit, 500 at 100 a second, and 500 with 20% of 503s.
Among them are 100 login pages, 100 URLs that get 404, and 300 on closed ports. Each client may
retry 8 times. img2dataset takes part if it is on PATH; it pins many packages, so install it in an
environment of its own, with its bytecode compiled.
"""

import os
import shutil

from benchmarks.fetch import ARIA2, CURL, LETUP, compile_letup, job
from benchmarks.fetch_web import dead_urls, spread, timed
from benchmarks.table import print_table
from letup.cli.demo.images import image
from tests.rig.nginx import nginx
from tests.rig.scripted import refusing

TIME_LIMIT = 40
LOGIN = 'location /login/ { default_type text/html; return 200 "<html>Log in</html>"; }'


def img2dataset(listing, folder):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or one of its libraries asks PyPI for updates
    flags = "--output_format files --disable_all_reencoding True --resize_mode no"
    flags += " --thread_count 64 --retries 8"
    return ["img2dataset", "--url_list", listing, "--output_folder", folder, *flags.split()]


def download_with(client, images):
    """The time that the client takes, and the content of every file that it saves as an image."""
    with nginx(files=0, server=LOGIN) as site, dead_urls(refusing, 300) as dead:
        for number, content in enumerate(images):
            (site.home / "files" / f"{number}.jpg").write_bytes(content)
        with nginx(files=0, server=f"location /cdn/ {{ alias {site.home}/files/; }}") as cdn:
            routes = [f"{cdn.url}/cdn"] * 4 + [f"{site.url}/rate", f"{site.url}/flaky"]
            live = [f"{routes[n % 6]}/{n}.jpg" for n in range(len(images))]
            bad = [f"{site.url}/{it}/{it}{n}.jpg" for it in ("login", "open") for n in range(100)]
            with job(spread(live, dead + bad)) as (listing, folder):
                seconds = timed(client(listing, folder), TIME_LIMIT)
                return seconds, [path.read_bytes() for path in folder.rglob("*.jpg")]


def compared():
    clients = LETUP | CURL | ARIA2
    if shutil.which("img2dataset"):
        clients["img2dataset"] = img2dataset
    else:
        print("img2dataset is not on PATH, and is left out.\n")
    images = [image(number) for number in range(3000)]
    for name, client in clients.items():
        seconds, files = download_with(client, images)
        right = sum(map(set(images).__contains__, files))
        stopped = ", stopped" if seconds >= TIME_LIMIT else ""
        yield name, f"{right:,}", len(files) - right, f"{seconds:.1f} s{stopped}"


if __name__ == "__main__":
    compile_letup()
    print_table(["client", "images of 3,000", "wrong files", "time"], compared())
