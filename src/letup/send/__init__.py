"""`letup send`: sends a request for each row of a table once, and goes on after any stop.

A row passes through the folders and modules in this order:

    source      reads it, and has `inputs/` make its request from a template or a line of JSON
    plan        matches it with the journal, and leaves it out if it is finished
    gate        holds it back until `costs/` has room for it under the cap
    command     marks it as started in the `journal`, once `letup.batch` has scheduled it
    transfer    sends it
    reply       reads the response, and finds an error in its body
    handler     decides what follows, by `letup.http.resending` and `account_errors`
    answers/    checks that the answer is whole, and picks values from it
    recorder    saves the result in the journal, from which `outputs/` writes the results
"""

from letup.send.api import send
from letup.send.costs.forecast import Estimate
from letup.send.summary import SendFailure, SendSummary

__all__ = ["Estimate", "SendFailure", "SendSummary", "send"]
