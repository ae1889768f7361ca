"""What the adapters share, so that each holds only what is special to its own client.

`AdapterMixin` takes an adapter's arguments and keeps a guard for each origin. An `HttpCall` is one
request on its way through that guard, and takes part in the call through the runtime's `Hooks`.
"""
