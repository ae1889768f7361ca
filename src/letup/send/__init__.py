"""`letup send`: sends a file of requests once each, and goes on after any stop.

A line passes through the modules in this order:

    lines       parses it into a request, for one of the allowed `destinations`
    plan        matches it with the journal, and leaves it out if it is finished
    engine      marks it as started in the `journal`, once `letup.batch` has scheduled it
    transfer    sends it
    reply       reads the response, and finds an error in its body
    handler     decides what follows, by `letup.http.resending` and `account_errors`
    recorder    saves the result in the journal, and then adds it to the results file
"""
