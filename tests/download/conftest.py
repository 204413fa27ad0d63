from source_fixtures import entry, host, impatient, mirror, secret, source, waits  # noqa: F401
