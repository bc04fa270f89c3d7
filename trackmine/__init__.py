"""Mine object tracks from unlabelled video, and discover the kinds of object that no detector knows."""

import sys
from types import ModuleType
from typing import Any

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that `trackmine --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the subpackage `report` or `export` must not hide the function of the same name."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
