"""The exceptions, and the advice that several of them give."""

INSTALL = 'install MPI with `pip install "rushlight[distributed]"`'
ONE_HOST = "Ranks that are started separately must share a host: for several hosts, use `rushlight run --hosts`"


class DistError(RuntimeError):
    """The ranks could not meet or communicate."""


class DistBackendError(DistError):
    """A transfer failed, which leaves its group unusable."""


class DistNetworkError(DistError):
    """A store's server could not be started or reached."""


class DistStoreError(DistError):
    """A store did not get a key in time, or its file is not a store's."""
