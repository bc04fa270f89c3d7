import subprocess
import sys

import pytest


def test_a_command_that_has_loaded_triton_ends_without_its_report_of_leaks():
    pytest.importorskip("triton")
    script = "import triton; from trackmine.cli.main import main; main(['--help'])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr == ""
