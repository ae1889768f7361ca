"""Ends the waits for a slot that could otherwise never end.

A *runner* is a thread, known by its id, or a task. `watch` keeps a record of the runners that hold
slots and of those that wait for one. `stacks` finds what any other runner is blocked on, and
`graph` joins the two. No wait is ended for being long: where a deadlock is likely but not certain,
`stalls` warns.
"""
