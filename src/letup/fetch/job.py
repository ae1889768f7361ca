"""The state of one file, from its first request to its last."""

from collections.abc import Mapping
from types import MappingProxyType

from letup.batch.scheduling.job import BatchJob
from letup.batch.scheduling.origin import Origin
from letup.core.call import Call
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.storage.headers import server_filename
from letup.fetch.storage.partial_file import PartialFile, PartialFileStore


class DownloadJob(BatchJob):
    """One file that is being downloaded.

    Attributes:
        url: Where redirects have led.
        most_received: The most bytes that the file has had. Going beyond that is progress.
        headers: Those of the latest response.
        digest_login: Whether the server has asked for Digest authentication.
        restarted: Whether a resumed file has failed its checksum, and was started again.
        resent: Whether libcurl has been kept from sending a request again, unpaid.
        sampling: Whether the next request is for a sample, to compare with a file to adopt.
        longest_copy: The size of the longest body that has come with no stated length.
    """

    redirects = 0
    redirected_at = 0.0
    headers: Mapping[str, str] = MappingProxyType({})
    digest_login = restarted = resent = False
    longest_copy: int | None = None

    def __init__(
        self, parts: PartialFileStore, spec: DownloadSpec, home: Origin, call: Call
    ) -> None:
        super().__init__(home, call)
        self.spec, self.body = spec, PartialFile(spec, parts)
        self.url, self.login = spec.url, spec.login
        self.most_received = self.body.size
        self.sampling = spec.found is not None and spec.stored is None and not self.body.size

    def file_name(self) -> str:
        """The name whose extension says what kind of file this is."""
        return (self.spec.pattern and server_filename(self.headers)) or self.spec.name
