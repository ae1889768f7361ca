"""Random services across a network, and batches against them with the client told nothing.

    service   draws a service from a seed
    server    answers its requests, and gives the time that a client which knows the limit takes
    quick     runs a batch in a plain event loop, for tuning
    guarded   runs a batch through real guards, or any other client, in virtual time
    scores    what a batch came to, and the summary of many

Change the estimator while looking at `TUNING_SEEDS` only. Report it on `JUDGING_SEEDS`.
"""

TUNING_SEEDS = range(600)
JUDGING_SEEDS = range(70_000, 70_400)
