"""Open a file that a run may have replaced with a pipe or a device, which could block for ever."""

import errno
import os
import stat


class NotRegular(OSError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.EINVAL, "it is not a regular file", path)


def regular(path: str, flags: int) -> int:
    """An `opener` for `open` that raises NotRegular where it might wait. A new file is private."""
    try:
        fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
    except OSError as error:
        if error.errno in (errno.ENXIO, errno.EOPNOTSUPP):  # a pipe with no reader, or a socket
            raise NotRegular(path) from None
        raise
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise NotRegular(path)
    return fd
