"""A child's exit status, to be passed on as our own."""


def shell_status(returncode: int) -> int:
    """As a shell gives it: 128 more than the number of any signal that ended the child."""
    return returncode if returncode >= 0 else 128 - returncode
