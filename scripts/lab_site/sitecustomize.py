"""Loaded by every Python process in the lab (see ../lab.py).

Ray finds a machine's own address from its route to a public name server. The lab has no such
route, so this makes Ray ask for the route to the lab's first machine.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "ray._common.network_utils":
            return None
        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_redirect(module: ModuleType) -> None:
            execute(module)
            look_up, gateway = module.node_ip_address_from_perspective, os.environ["LAB_GATEWAY"]
            vars(module)["node_ip_address_from_perspective"] = lambda address=None: look_up(
                address or f"{gateway}:22"
            )

        spec.loader.exec_module = execute_and_redirect
        return spec


sys.meta_path.insert(0, _Finder)
