from source_fixtures import entry, host, impatient, mirror, source, waits  # noqa: F401
