"""`letup proxy`: a reverse proxy that takes every request through a guard. It has no Python API.

`server` listens and stops, and `handler` takes each request through these steps:

    checks       refuses what is not meant for the upstream
    bodies       reads the body, so that it can be sent again
    credentials  says whose request it is
    limits       finds that credential's guard, which `memory` starts from the last run
    waiting      gives the callers their turns, and bounds the queue
    upstream     sends it, as the guard and `letup.http.resending` allow
    relay        passes the response on, with `links` to the upstream pointed at the proxy

`problems` are the proxy's own answers, `status` has the figures, and `log` the messages.
"""
