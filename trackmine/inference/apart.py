"""Calling a function in a process of its own.

faiss and torch each bring an OpenMP runtime, and a process that loads both can crash on macOS. So where faiss is
loaded, whatever may import torch runs here. Unlike multiprocessing, this does not import the caller's script again.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

from trackmine.errors import TrackmineError


def call_apart(function: str, *arguments: Any) -> Any:
    """Call `module:function` of `trackmine.models`. A TrackmineError comes back as it was raised."""
    with tempfile.TemporaryDirectory() as private:
        answer = Path(private, "answer")
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, function, str(answer)],
            input=pickle.dumps(arguments),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            check=False,
        )
        if child.returncode:
            raise TrackmineError(f"the process running {function} ended with status {child.returncode}")
        result = pickle.loads(answer.read_bytes())
    if isinstance(result, TrackmineError):
        raise result
    return result


def _answer(function: str, answer: str) -> None:
    module, _, name = function.partition(":")
    try:
        result = getattr(import_module(f"trackmine.models.{module}"), name)(*pickle.load(sys.stdin.buffer))
    except TrackmineError as error:
        result = error
    except KeyboardInterrupt:
        sys.exit(130)  # the caller was interrupted too, and says so
    Path(answer).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _answer(*sys.argv[1:])
