"""Predicts what a policy will do before it runs: waits, totals, findings, and code to paste.

    assumptions    what is known about the service and the request
    clients        the schedules of other clients; `nearest` finds letup's equivalent
    waits          each retry's wait by itself, as a `draw`
    convolution    the sum of independent waits, as a `distribution`
    sampling       the sum of decorrelated waits
    schedule       either sum, as rows and totals
    outage         the chance of outlasting an outage; `outage_fix` raises it
    sharing        for how many concurrent calls that chance holds
    checks         what is wrong with the policy
    findings       those problems, each with a fix that causes no other
    verdict        whether the outage is outlasted, and by how many calls
    codegen        the policy as source code
    tuning         the search for a policy that meets a goal
    slips          typed values that were probably meant in another unit
    report         `plan`, which puts these together

The calculator page repeats the arithmetic in JavaScript, and reads the same `resources`.
"""

from letup.planning.report import plan

__all__ = ["plan"]
