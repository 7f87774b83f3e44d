"""A model's server, as a real process on loopback."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import psutil


@contextmanager
def served(study, *flags):
    command = [sys.executable, "-m", "skinfold", "serve", study.folder / "model", "--port=0", *flags]
    # A process started in the background ignores SIGINT, and so would its children.
    heed = None if psutil.WINDOWS else partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=heed) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Open "), line
            yield line.split()[1], process
        finally:
            process.terminate() if psutil.WINDOWS else process.send_signal(signal.SIGINT)
        assert process.stdout.read() == ""  # no request is logged, and none raised
