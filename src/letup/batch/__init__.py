"""What `letup fetch` and `letup send` share: many HTTP requests, within each origin's limits.

engine        the main loop
command       the protocol through which a command takes part in it
scheduling/   queues a row until its origin's limits allow a request
curl          makes the requests
spending      what earlier runs have spent; `learned_limits` has the limits that they found
retries       decides whether a failed request is retried, and when
counters      the totals, for the summary and the live view in `progress`
"""
