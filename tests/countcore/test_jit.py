import shutil
import subprocess
import sys
from pathlib import Path

import countcore

KERNEL_SOURCE = """from countcore.jit import compile_kernel
from countcore.constants import LIMIT

@compile_kernel
def get_limit():
    return LIMIT
"""


def test_kernel_is_cached_until_imported_module_changes(tmp_path):
    (package_directory := tmp_path / "countcore").mkdir()
    for file_name in ("__init__.py", "jit.py"):
        shutil.copy(Path(countcore.__file__).with_name(file_name), package_directory)
    (package_directory / "kernel.py").write_text(KERNEL_SOURCE)

    def run_kernel(limit):
        """Return the kernel's result and its cache hit count in a new process, as strings."""
        (package_directory / "constants.py").write_text(f"LIMIT = {limit}")
        script = (
            "from countcore.kernel import get_limit; "
            "print(get_limit(), len(get_limit.stats.cache_hits))"
        )
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], cwd=tmp_path, text=True
        ).split()

    assert [run_kernel(1), run_kernel(1), run_kernel(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
