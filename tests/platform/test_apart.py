import gc
import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from trackmine.apart import ChildDied, ChildProcess
from trackmine.garbage import collector_paused

SCRIPT = """
import multiprocessing
from trackmine.apart import ChildProcess
multiprocessing.current_process().daemon = True
print("started", ChildProcess().call(max, 2, 3))
"""


@pytest.mark.parametrize("may_fork", [True, False])
def test_a_child_passes_on_errors_and_is_replaced_after_a_crash(may_fork):
    with closing(ChildProcess(may_fork)) as child:
        first = child.call(os.getpid)
        with pytest.raises(ValueError, match="invalid literal"):
            child.call(int, "x")
        assert child.call(os.getpid) == first != os.getpid()
        with pytest.raises(ChildDied, match="SIGKILL"):
            child.call(signal.raise_signal, signal.SIGKILL)
        assert child.call(os.getpid) != first


def test_a_child_runs_neither_the_callers_script_nor_a_module_in_the_working_folder(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (folder := tmp_path / "work").mkdir()
    (folder / "random.py").write_text("raise SystemExit('a file of the user was imported')")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], cwd=folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started 3\n", "")


def test_a_fork_leaves_its_parents_garbage_alone(tmp_path):
    class Cycle:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    with collector_paused(), closing(ChildProcess(may_fork=True)) as child:
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        child.call(gc.collect)
        assert child.call(gc.isenabled)
    gc.collect()
    assert [file.name for file in tmp_path.iterdir()] == [str(os.getpid())]
