"""`letup send`: sends a file of requests once each, and goes on after any stop.

A line passes through the modules in this order:

    lines       parses it into a request
    plan        matches it with the journal, and leaves it out if it is finished
    engine      marks it as started in the `journal`, once `letup.batch` has scheduled it
    transfer    sends it
    handler     decides what the response means, with the rules in `responses`
    recorder    saves the result in the journal, and then adds it to the results file
"""
