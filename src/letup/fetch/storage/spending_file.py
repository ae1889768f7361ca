"""The file in which a folder keeps what its runs have spent of a rate or a quota."""

from contextlib import ExitStack
from pathlib import Path

from letup import database
from letup.batch.spending import SPENT_TABLE, Spending
from letup.policy import Policy

FORMAT = database.Format(
    kind="record of spending", application_id=b"luSP", version=1, schema=(SPENT_TABLE,)
)


def open_spending(path: Path, policy: Policy, stack: ExitStack) -> Spending:
    """Opens the file until `stack` closes. A commit does not wait behind the downloads' syncs."""
    db = database.connect(path, FORMAT, fsync=False, exclusive=True)
    stack.callback(db.close)
    with database.explained(path, FORMAT), database.transaction(db):
        return Spending(db, policy)
