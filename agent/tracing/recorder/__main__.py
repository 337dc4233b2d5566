"""Entry point, run by path. It loads the package under a name that no user module can shadow."""

import os
import sys

if __name__ == "__main__":
    if sys.hexversion < 0x03090000:
        sys.exit("This is Python " + sys.version.split()[0])
    import importlib.util

    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    init_path = os.path.join(os.path.dirname(__file__), "__init__.py")
    spec = importlib.util.spec_from_file_location("_qscope_recorder", init_path)
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_qscope_recorder.runner").main()
