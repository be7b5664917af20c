import subprocess
import sys

HEAD = "from acnn_ray.core.kernels import compiler\n"


def test_a_kernel_is_cached_until_a_kernel_that_it_calls_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        f"{HEAD}from inner import inner\n"
        "@compiler()\ndef outer():\n    return inner()\n"
        "print(outer(), sum(outer.stats.cache_hits.values()))\n"
    )

    def run(value):
        (tmp_path / "inner.py").write_text(f"{HEAD}@compiler()\ndef inner():\n    return {value}\n")
        return subprocess.check_output([sys.executable, tmp_path / "outer.py"], text=True).split()

    assert [run(1), run(1), run(22)] == [["1", "0"], ["1", "1"], ["22", "0"]]
