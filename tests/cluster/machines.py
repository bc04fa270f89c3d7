"""A machine of its own for a server: with bubblewrap, it sees the installed programs, its home, and no other file."""

import os
import shutil
import sys
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

import trackmine
from trackmine.inference.cache import cache_folder
from trackmine.inference.weights import TESTED_REVISIONS

HOME = "/home/machine"
SCRATCH_BYTES = 64 << 20
_SYSTEM = ["/bin", "/etc", "/lib", "/lib64", "/sys", "/usr"]
_PLACES = ["HF_HOME", "HF_HUB_CACHE", "TMPDIR", "TRACKMINE_CACHE", "XDG_CACHE_HOME"]


def on_a_machine(home, command):
    """The command, to be run with the folder `home` as its only disk besides a small /tmp. It shares the network."""
    program = Path(shutil.which(command[0]))
    environments = [Path(path).parents[2] for path in sys.path if path.endswith("site-packages")]
    code = [Path(trackmine.__file__).parent, Path(__file__).parents[1]]
    words = ["bwrap", "--die-with-parent", "--unshare-pid", "--proc", "/proc", "--dev", "/dev"]
    words += ["--size", SCRATCH_BYTES, "--tmpfs", "/tmp", "--bind", home, HOME, "--chdir", HOME]
    for path in [*_SYSTEM, sys.base_prefix, *environments, *code, program.parents[1]]:
        words += ["--ro-bind-try", path, path]
    words += ["--setenv", "HOME", HOME, *(word for name in _PLACES for word in ("--unsetenv", name))]
    return [str(word) for word in [*words, program, *command[1:]]]


def bake_weights(home):
    """Give a machine what the worker image would: its own copies of the default models, converted."""
    for model in TESTED_REVISIONS:
        if (folder := Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")).exists():
            copy = home / ".cache/huggingface/hub" / folder.name
            shutil.copytree(folder, copy, symlinks=True, copy_function=_link_or_copy)
    (converted := home / ".cache/trackmine").mkdir()
    for file in [file for suffix in ("xml", "bin", "json") for file in cache_folder().glob(f"*.{suffix}")]:
        _link_or_copy(file, converted / file.name)


def _link_or_copy(source, target):
    """A hard link does as well as a copy, since these files are never changed."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)
