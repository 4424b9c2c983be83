"""Random scripts and random changes, in two copies of a tree: one is run cached, and one bare.

SEKALI_TEST_SEEDS asks for more scripts than the usual few.
"""

import os
import random
import re
import subprocess

import pytest
from running import snapshot

FILES = ["a", "b", "c", "d/a", "d/b", "link", "e/a"]
PATHS = FILES + ["d", "e"]
READS = [
    "cat {f}", "cat {f}", "ls", "ls d", "echo d/*", "[ -e {p} ] && echo has", "wc -c <{f}",
    "[ -s {f} ] && echo full", "readlink {p}", "[ -x {f} ] && echo runs", "find . | sort",
    "cat d/../{f}", "(cd d && cat a)",
]
WRITES = [
    "echo {n} >{f}", "cat {f} >{g}", "cp {f} {g}", "mv {p} {q}", "rm {f}", "rm -rf {p}",
    "echo {n} >tmp; mv tmp {f}", "mkdir {p}", "mkdir -p e", "ln -sfn {p} link", "echo {n} >>{f}",
    "[ -e {f} ] || echo {n} >{f}", "sed -i s/1/2/ {f}", "chmod +x {f}", "touch {f}", "rmdir {p}",
    "sort -o {f} {g}", "mkdir tmp; echo {n} >tmp/a; rm -rf e; mv tmp e", "ln {f} {g}",
    "echo {n} >{f}; cat {f}; rm {f}", "mv {p} tmp; mv {q} {p}; mv tmp {q}",
    "mkdir {f}; cat {f}; echo {n} >{f}", "cat link; ln -sfn {f} link",
]
CHANGES = [
    "echo {n} >{f}", "echo {n} >{f}", "rm -rf {p}", "mkdir {p}", "ln -sfn {p} link", "mv {p} {q}",
    "chmod +x {f}", ": >{f}",
]


def fill(chooser, template):
    f, g = chooser.sample(FILES, 2)
    p, q = chooser.sample(PATHS, 2)
    return template.format(f=f, g=g, p=p, q=q, n=chooser.choice([1, 2, 11]))


def compare_one_script(sekali, seed):
    chooser = random.Random(seed)
    cached, bare = trees = [sekali.cwd / f"{seed}-{name}" for name in ["cached", "bare"]]
    steps = [chooser.choice(chooser.choice([READS, WRITES])) for _ in range(chooser.randint(1, 4))]
    command = ["sh", "-c", "; ".join(fill(chooser, step) for step in steps) + "; true"]
    written = re.findall(r"(?:>|-o )([a-e](?:/[ab])?)\b", command[2])
    options = ["-o", written[-1].partition("/")[0]] if written and seed % 2 else []
    history = [*options, command[2]]

    def change(script):
        history.append(script)
        for tree in trees:
            subprocess.run(["sh", "-c", script], cwd=tree, capture_output=True)

    for tree in trees:
        tree.mkdir()
    change("mkdir d; echo 1 >a; echo 2 >b; echo 1 >d/a; ln -s a link")
    for _ in range(12):
        if chooser.random() < 0.5:
            change(fill(chooser, chooser.choice(CHANGES)))
        history.append("run")
        ours = sekali("run", "-v", *options, *command, cwd=cached)
        theirs = subprocess.run(command, cwd=bare, capture_output=True, env=sekali.env)
        stderr = ours.stderr.rpartition(b"sekali: ")[0]
        assert (ours.stdout, stderr) == (theirs.stdout, theirs.stderr), (seed, history)
        assert snapshot(cached) == snapshot(bare), (seed, history)


@pytest.mark.parametrize("first", range(0, int(os.environ.get("SEKALI_TEST_SEEDS", 40)), 20))
def test_a_cached_run_cannot_be_told_from_a_bare_one(sekali, first):
    for seed in range(first, first + 20):
        compare_one_script(sekali, seed)
    stats = sekali.stats()
    assert stats["hits"] > stats["lookups"] / 5
