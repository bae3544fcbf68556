from serving import server  # noqa: F401
