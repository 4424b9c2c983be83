"""The visitor counter example, diagnosed by the command as its user would."""

import os
import subprocess

import pytest


def counter(sekali, *args, status=0):
    done = subprocess.run(
        [os.environ["COUNTER"], *args], env=sekali.env, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def test_the_mouse_is_named_until_it_leaves_the_key(sekali):
    assert counter(sekali, "--mouse").stdout.startswith("2000 requests")
    [finding] = sekali.json("doctor", status=1)["findings"]
    assert (finding["namespace"], finding["kind"]) == ("counter", "needless_field")
    assert finding["fields"] == ["mouse_x", "mouse_y"]
    assert finding["hit_ratio"] < 0.01
    assert finding["hit_ratio_without"] == pytest.approx(0.2, abs=0.05)

    counter(sekali)
    assert sekali.json("doctor")["findings"] == []


def test_one_request_in_five_hits(sekali):
    assert counter(sekali, "500").stdout == "500 requests: 100 hits, 400 misses\n"


@pytest.mark.parametrize("argument", ["--help", "0", "12x", ""])
def test_wrong_usage(sekali, argument):
    assert "usage" in counter(sekali, argument, status=2).stderr
