"""pip builds a wheel from a git URL, and it works alone in a bare virtual environment."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
JOB = """
import sekali
double = sekali.Cache().memoize()(lambda number: number * 2)
print(double(21), double.explain(21), sekali.__file__)
"""


def test_pip_install_from_git(tmp_path, store):
    pytest.importorskip("mesonpy")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["SEKALI_STORE"] = str(store)

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=lambda parent, names: [
        name for name in names if name == ".git" or Path(parent, name, "meson-info").exists()])
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--message=source")

    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir"]
    quickly = "--config-settings=setup-args=-Doptimization=0"
    run(*pip, "wheel", "--no-index", "--no-build-isolation", quickly, f"git+file://{source}")
    shutil.rmtree(source)
    [wheel] = tmp_path.glob("sekali-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert all(name.startswith("sekali/") or ".dist-info/" in name for name in names), names
    assert {"sekali/py.typed", "sekali/_native.pyi"} <= set(names)

    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*pip, "--python", "venv/bin/python", "install", "--no-index", wheel)
    assert run("venv/bin/python", "-c", JOB).startswith(f"42 HIT {tmp_path}/venv/")
    [extension] = tmp_path.glob("venv/lib/*/site-packages/sekali/_native.*.so")
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", extension)
    assert exported.split() == ["PyInit__native"]
