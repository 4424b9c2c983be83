"""contrib/quickstart shows what it promises, and leaves nothing behind."""

import glob
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from running import attach_interruptible, finish

QUICKSTART = Path(__file__).parents[2] / "contrib/quickstart"


@pytest.fixture
def quickstart(sekali, store, tmp_path):
    env = {**sekali.env, "TMPDIR": str(tmp_path), "TERM": "xterm"}
    stores = set(glob.glob("/dev/shm/sekali-quickstart.*"))
    build = Path(sekali.path).parents[2]
    yield lambda **options: subprocess.Popen([QUICKSTART, build], env=env, cwd=tmp_path, **options)
    assert not os.listdir(tmp_path) and not store.exists()
    assert set(glob.glob("/dev/shm/sekali-quickstart.*")) <= stores


def test_piped(quickstart):
    status, out, err = finish(quickstart(stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    verdicts = re.findall(rb"^sekali: (\w+)", err, re.MULTILINE)
    assert (status, verdicts[:4]) == (0, [b"MISS", b"HIT", b"MISS", b"HIT"])
    assert sorted(verdicts[4:]) == [b"HIT", b"HIT", b"HIT", b"MISS"]
    assert len(re.findall(rb"sales\.\d:Yogyakarta +50\.00", out)) == 4
    assert b"orders.csv changed" in err and b"mouse_x" in out and b"mouse_y" in out


def test_on_a_terminal_it_ends_in_the_monitor(quickstart, terminal):
    process = quickstart(**terminal.attach())
    terminal.expect(b"Press Enter")
    terminal.output = b""
    terminal.type(b"\n")
    terminal.expect(b"mouse_x")
    terminal.type(b"q")
    while process.poll() is None:
        terminal.read(0.05)
    assert process.returncode == 0


def test_ctrl_c(quickstart, terminal):
    process = quickstart(**attach_interruptible(terminal))
    terminal.expect(b"Four processes")
    terminal.type(b"\x03")
    assert finish(process)[0] == 128 + signal.SIGINT
