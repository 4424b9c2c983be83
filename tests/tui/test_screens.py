"""What a user sees of a real store, in tmux."""

import os
import re
import shutil
from pathlib import Path

import pytest

HOSTILE_NAMES = [b"\x1b[2J\x1b]0;owned\x07", b"two\nlines", b"%s%n\xff", "売上".encode()]
NOBODY = 65534


def test_the_overview_shows_totals_and_dashes_when_idle(tmux, traffic):
    traffic("healthy", 100, "pages")
    tmux.top()
    tmux.expect(r"^Hits +0 +- +90 +90\.0%", r"^ unique +0 +- +10 +10\.0%", "unique 100%",
                r"RAM .* of ", "Entries 10  Expired 0 B", r"totals of \w+",
                r"Writes/s 0  Evicted/s 0", r"^> pages +0 +0 +- +90\.0% +100 +10 ")


def test_traffic_shows_in_the_graph_but_not_while_paused(tmux, traffic):
    traffic("healthy", 10, "pages")
    tmux.top()
    tmux.expect(r"^ +0┤ *\.+ ")
    tmux.press("p")
    paused = tmux.expect("PAUSED")
    traffic("healthy", 500, "pages")
    tmux.press("Tab")
    assert tmux.expect(r"\[Findings").splitlines()[:7] == paused.splitlines()[:7]
    tmux.press("p")
    tmux.expect(r"^Hits .* 500 ", "┤.*[▁-█]", without=["PAUSED"])
    tmux.press("+")
    tmux.expect("every 250ms")


def test_a_finding_is_in_plain_sight_and_enter_shows_the_fields(tmux, traffic):
    traffic("mouse", 2000, "counter")
    traffic("healthy", 3000, "pages")
    tmux.top()
    tmux.expect(r"^ !counter +0 ", "!counter: needless_field", "mouse", "Findings 1")
    tmux.press("Down", "Enter")
    tmux.expect(r"^ !mouse +\S+ +needless", r"^  page +\S+ +matters", "Computed 2000 +mean")
    tmux.press("End")
    tmux.expect(r"verify_mismatches +0")
    tmux.press("Escape")
    tmux.expect(r"^>!counter")


def test_recent_misses_have_a_list_and_a_put_has_no_saved_time(tmux, sekali):
    sekali("put", "-n", "plain", "day=1", input=b"x")
    for day, status in [(1, 0), (2, 1), (3, 1)]:
        sekali("get", "-n", "plain", f"day={day}", status=status)
    tmux.top()
    tmux.expect(r"^> plain .* 1 B +-$", "Saved -")
    tmux.press("Tab", "Tab")
    tmux.expect(r"\[Recent misses 2\]", r"^> +\w+ +- +plain +day changed\n.*not seen before")


def test_the_mouse_selects_opens_sorts_and_scrolls(tmux, traffic):
    def click(text, button=0):
        lines = tmux.expect(text).splitlines()
        y = next(y for y, line in enumerate(lines) if text in line)
        place = f"{button};{lines[y].index(text) + 1};{y + 1}"
        tmux.press("-l", f"\x1b[<{place}M" + ("" if button else f"\x1b[<{place}m"))

    traffic("healthy", 20, "first", "second")
    tmux.top(env=["TERM=xterm-256color"])
    click("second")
    tmux.expect("^> second")
    click("first", button=64)
    tmux.expect("^> first")
    click("first")
    tmux.expect("FIELD")
    click("Esc back")
    click("ENTRIES")
    tmux.expect("ENTRIES▼")
    click("Findings")
    tmux.expect("No findings")


def test_flights_show_their_owner_and_waiters(tmux, traffic):
    owner = traffic.hold("report")
    assert owner.stdout.readline() == b"computing\n"
    traffic.hold("report"), traffic.hold("report")
    tmux.top()
    tmux.expect("In flight 1")
    tmux.press("BTab")
    tmux.expect(rf"^> report +{owner.pid} +\S+ +2$")
    owner.stdin.close()
    tmux.expect("Nothing is being computed")


def test_200_namespaces_scroll_filter_and_sort(tmux, traffic):
    traffic("healthy", 1, *(f"n{i:03}" for i in range(200)))
    traffic("healthy", 5, "n123")
    tmux.top(size=(80, 30))
    tmux.expect(r"^> n123", "1/200")
    tmux.press("End")
    tmux.expect(r"^> n199", "200/200")
    tmux.press("/", "N12", "Enter", "r")
    tmux.expect("Namespaces 10", r"^> n120", r"n129.*\n  n123", "Filter: N12", "LOOKUPS▲")
    tmux.press("F1")
    tmux.expect("KEYS", "Reverse the order")


def test_it_waits_for_a_store_and_follows_its_replacement(tmux, traffic, store, sekali):
    tmux.top()
    tmux.expect("Waiting for the store")
    assert not store.exists()
    traffic("healthy", 20, "first")
    tmux.expect(r"^> first .* 20 ")
    sekali("stats", "--reset")
    tmux.expect("counters were reset", r"^Hits +0 +- +0 +-")
    shutil.rmtree(store)
    tmux.expect("Waiting for the store")
    traffic("healthy", 20, "second")
    tmux.expect(r"^> second", without=["first"])


def give_away(store):
    for path in [store, *store.iterdir()]:
        os.chown(path, NOBODY, NOBODY)
    store.parent.chmod(0o755)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_becomes_the_owner_of_a_store_that_appears(tmux, traffic, store):
    traffic("healthy", 20, "theirs")
    give_away(store)
    tmux.top("--store", str(store.with_name("later")))
    tmux.expect("Waiting for the store")
    store.rename(store.with_name("later"))
    tmux.expect(r"^> theirs")
    top = tmux.show("pane_pid")
    [child] = Path(f"/proc/{top}/task/{top}/children").read_text().split()
    assert "Uid:" + f"\t{NOBODY}" * 4 in Path(f"/proc/{child}/status").read_text()


def test_it_follows_the_size_of_the_terminal(tmux, traffic):
    traffic("mouse", 2000, "counter")
    tmux.top(size=(200, 60))
    tmux.expect("BYPASSED.*FINDING", "WHY IT MISSED", "50.0%┤", r"\A(.*\n){59}q quit")
    for size in [(2, 1), (200, 2), (3, 60), (20, 5)]:
        tmux.resize(*size)
        tmux.expect(r"^>")
    tmux.resize(80, 24)
    tmux.expect(r"\A(.*\n){23}q quit", "^Hits", without=["BYPASSED"])


@pytest.mark.parametrize("locale, wide", [("C.UTF-8", "売上"), ("C", r"\xe5\xa3\xb2")])
def test_names_stay_text(tmux, traffic, locale, wide):
    traffic("healthy", 20, *HOSTILE_NAMES)
    tmux.top(env=[f"LC_ALL={locale}"], size=(120, 24))
    shown = [r"\x1b[2J\x1b]0;owned\x07", r"two\x0alines", r"%s%n\xff", wide]
    screen = tmux.expect(*map(re.escape, shown), "q quit")
    assert screen.isascii() == (locale == "C")
    assert tmux.show("pane_title") != "owned"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color(tmux, traffic, no_color):
    traffic("mouse", 2000, "counter")
    tmux.top(env=[f"NO_COLOR={no_color}"])
    tmux.expect(">!counter", "q quit")
    assert bool(re.search(r"\x1b\[(\d+;)*[34][0-8]m", tmux.screen("-e"))) == (not no_color)


def start_in_a_shell_and_suspend(tmux):
    tmux.start("PS1=ready$ ", "HISTFILE=/dev/null", "bash", "--norc", "-b")
    tmux.expect("ready")
    tmux.press("sekali top -i 100ms", "Enter")
    tmux.expect("q quit")
    tmux.press("C-z")
    tmux.expect("Stopped", without=["q quit"])


def test_a_suspended_monitor_can_be_killed(tmux):
    start_in_a_shell_and_suspend(tmux)
    # Bash may not announce a death that comes during its own kill, until it next runs a program.
    tmux.press("kill %1; while kill -0 %1; do sleep 0.02; jobs; done", "Enter")
    tmux.expect("Terminated")
    assert tmux.show("alternate_on") == "0"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_monitor_of_another_users_store_is_one_job(tmux, traffic, store):
    traffic("healthy", 20, "theirs")
    give_away(store)
    start_in_a_shell_and_suspend(tmux)
    tmux.press("fg", "Enter")
    tmux.expect("^> theirs")
    tmux.press("C-c")
    tmux.expect(r"ready\$ fg", without=["q quit"])
    tmux.press("echo status $?", "Enter")
    tmux.expect("^status 130")


def test_ctrl_z_gives_the_shell_back_and_blocks_nobody(tmux, traffic, sekali):
    traffic("healthy", 20, "pages")
    start_in_a_shell_and_suspend(tmux)
    sekali("prune", "--all")
    traffic("healthy", 20, "meanwhile")
    assert sekali.stats("meanwhile")["hits"] == 10
    tmux.resize(100, 30)
    tmux.press("fg", "Enter")
    tmux.expect("meanwhile", r"\A(.*\n){29}q quit")
    tmux.press("q")
    tmux.expect(r"ready\$ fg", without=["q quit"])
    tmux.press("echo status $?", "Enter")
    tmux.expect("^status 0")
