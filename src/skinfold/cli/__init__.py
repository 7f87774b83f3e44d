"""The command line: a thin shell over the public API."""

import errno
import io
import sys

from skinfold.cli.commands import app
from skinfold.errors import InputError

_THE_MACHINES = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR}


def main() -> None:
    """Exits with 0 when done, 2 when the input or the options need fixing, and 1 when the fault is ours."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a class name must not crash a narrow terminal encoding
    try:
        app(prog_name="skinfold")
    except InputError as error:
        _stop(str(error))
    except OSError as error:
        if error.errno not in _THE_MACHINES:
            raise
        _stop(
            f"Cannot write {error.filename or 'a file'}: {error.strerror}. Fix that and repeat the command, "
            "which resumes. SKINFOLD_CACHE moves the cache."
        )


def _stop(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
