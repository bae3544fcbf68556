"""The parts of `Module`, a file to a job: members, calls, state dicts and conversions."""
