"""The scripts that tests start spend most of their time in `import torch`. It is quicker with no gc."""

import gc
import sys
from importlib.machinery import PathFinder, SourceFileLoader


class QuickLoader(SourceFileLoader):
    def exec_module(self, module):
        gc.disable()
        try:
            super().exec_module(module)
        finally:
            gc.enable()


class QuickImports:
    def find_spec(self, name, path=None, target=None):
        spec = (
            PathFinder.find_spec(name, path)
            if name in ("torch", "torch._dynamo") and gc.isenabled()
            else None
        )
        if spec is not None:
            spec.loader = QuickLoader(name, spec.origin)
        return spec


sys.meta_path.insert(sys.meta_path.index(PathFinder), QuickImports())
