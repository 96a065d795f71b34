"""Reads and reviews a history in another process, where it cannot hold up requests."""

import os
import pickle
import subprocess
import sys
import threading

from perfkit.errors import PerfkitError
from perfkit.tracker.alerts.review import Review, review
from perfkit.tracker.history.source import Source, load_history
from perfkit.tracker.storage.store import Store


def read(source: Source) -> Review:
    history = load_history(source)
    with Store(source.store_path) as store:
        return review(history, store)


def read_aside(source: Source) -> Review:
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        assert process.stdin and process.stdout
        pickle.dump(source, process.stdin)
        process.stdin.flush()
        answer: Review | PerfkitError = pickle.load(process.stdout)
    if isinstance(answer, PerfkitError):
        raise answer
    return answer


def _end_with_the_server() -> None:
    os.read(0, 1)
    os._exit(0)


def _main() -> None:
    source = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    try:
        pickle.dump(read(source), sys.stdout.buffer)
    except PerfkitError as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
