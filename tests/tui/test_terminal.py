"""How the monitor starts and ends: signals, hang-ups, pipes and wrong usage."""

import os
import re
import signal
import subprocess
import termios

import pytest

XTERM = {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
LEAVE_SCREEN = b"\x1b[?1049l"
SHOW_CURSOR = b"\x1b[?25h"


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_restores_the_terminal_and_then_kills(sekali, terminal, name):
    modes = termios.tcgetattr(terminal.slave)
    top = sekali.start("top", env=XTERM, **terminal.attach())
    terminal.expect(b"Waiting")
    assert termios.tcgetattr(terminal.slave) != modes
    top.send_signal(signal.Signals[name])
    assert top.wait(60) == -signal.Signals[name]
    terminal.expect(LEAVE_SCREEN)
    terminal.expect(SHOW_CURSOR)
    assert termios.tcgetattr(terminal.slave) == modes


def test_it_takes_the_terminal_again_after_sigstop(sekali, terminal):
    shell_modes = termios.tcgetattr(terminal.slave)
    top = sekali.start("top", env=XTERM, **terminal.attach())
    terminal.expect(b"quit")
    top.send_signal(signal.SIGSTOP)
    os.waitpid(top.pid, os.WUNTRACED)
    termios.tcsetattr(terminal.slave, termios.TCSANOW, shell_modes)
    terminal.read()
    terminal.output = b""
    top.send_signal(signal.SIGCONT)
    terminal.expect(b"Waiting")
    terminal.type(b"q")
    assert top.wait(60) == 0


def test_it_ends_when_the_terminal_hangs_up_without_a_signal(sekali):
    master, slave = os.openpty()
    top = sekali.start("top", env=XTERM, stdin=slave, stdout=slave)
    os.close(slave)
    os.read(master, 1)
    os.close(master)
    assert top.wait(60) == 0


def test_piped_it_prints_one_snapshot_and_changes_nothing(sekali, traffic, store):
    traffic("mouse", 2000, "counter")
    traffic("healthy", 20, "\x1b[31m", *(f"n{i:03}" for i in range(200)))
    before = {path.name: path.read_bytes() for path in store.iterdir()}
    text = sekali("top", "-i", "100ms").stdout.decode()
    assert len(re.findall(r"^  n\d{3} +0 .* 50\.0% +20 ", text, re.MULTILINE)) == 200
    assert "!counter: needless_field" in text
    assert r"\x1b[31m" in text and "\x1b" not in text
    assert before == {path.name: path.read_bytes() for path in store.iterdir()}


def test_namespace_narrows_everything(sekali, traffic):
    traffic("mouse", 2000, "counter")
    traffic("healthy", 20, "pages")
    text = sekali("top", "-i", "100ms", "-n", "pages").stdout.decode()
    assert re.search(r"^Hits +0 +- +10 +50\.0%", text, re.MULTILINE)
    assert "pages" in text and "counter" not in text


@pytest.mark.parametrize("term", ["dumb", "unheard-of", None])
def test_a_terminal_without_a_cursor_gets_a_snapshot(sekali, traffic, terminal, term):
    traffic("healthy", 20, "pages")
    sekali("top", "-i", "100ms", env={"TERM": term}, **terminal.attach())
    assert b"\x1b" not in terminal.expect(b"pages")


def test_a_snapshot_of_no_store_fails_and_makes_none(sekali, store):
    assert os.fsencode(store) in sekali("top", status=1, stdout=subprocess.DEVNULL).stderr
    assert not store.exists()


@pytest.mark.parametrize("interval", ["0", "99ms", "2m", "forever", "soon"])
def test_a_wrong_interval_is_named(sekali, interval):
    assert b"interval" in sekali("top", "--interval", interval, status=2).stderr
