"""The one way to say that the library's own code has to do the work, and why."""


class FallBack(Exception):
    """Raised while native code is being prepared, so before any RNG has advanced.

    Its message is the reason that the report and `explain` show. It is a clause about the
    transform or call, such as "it has a hook".
    """


def require(condition: object, reason: str) -> None:
    """Raises `FallBack` with the reason unless the condition is true."""
    if not condition:
        raise FallBack(reason)
