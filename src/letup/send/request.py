"""A request that is still to be sent, as it waits and as it runs."""

from dataclasses import dataclass

from letup.batch.scheduling.job import BatchJob
from letup.batch.scheduling.origin import Origin
from letup.core.call import Call
from letup.core.limits.limit import Demand
from letup.send.costs.ledger import Reservation
from letup.send.costs.tokens import TokenEstimate, Usage
from letup.send.result import Body, State


@dataclass(slots=True)
class Request:
    """One line that needs a request.

    Attributes:
        id: Its row in the journal.
        occurrence: Which of the identical lines it is, counted from 1.
        in_doubt: Whether a server may have acted on it in an earlier run.
        earlier_status: That of its last response in an earlier run.
        generation: Counts the times that it was given a new idempotency key.
        replaces: Whether it has an answer already.
        url: With any login in it.
    """

    line: int
    id: int
    digest: bytes
    occurrence: int
    schema_order: bytes
    key_order: bytes
    in_doubt: bool
    earlier_status: int | None
    generation: int
    replaces: bool
    custom_id: str | None
    metadata: str | None
    method: str
    body: bytes | None
    url: str
    origin: str
    weight: int
    demand: Demand
    estimate: TokenEstimate


class SendJob(BatchJob):
    """A request from its first attempt to its last.

    Attributes:
        in_doubt: Whether the server may have acted on an attempt that gave no result.
        state: What to record if the latest attempt is the last, and none was in doubt.
        error_body, location: Those of the latest attempt's response.
        number: The place of its latest attempt among all those to its origin.
        reserved: What its latest attempt was charged.
        used: What that attempt really took, if that is known.
    """

    state = State.REFUSED
    error_body: Body | None = None
    location: str | None = None
    number = 0
    reserved: Reservation
    used: Usage | None = None

    def __init__(self, request: Request, home: Origin, call: Call) -> None:
        super().__init__(home, call)
        self.request, self.in_doubt = request, request.in_doubt
