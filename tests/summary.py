#!/usr/bin/python3
"""Counts the cases inside Meson's tests, and names those that were skipped."""
import json
import re
import sys

with open(sys.argv[1]) as log:
    for test in map(json.loads, log):
        output = test.get("stdout", "") + test.get("stderr", "")
        counted = re.search(r"Passing: (\d+)|(\d+) passed", output)
        if test["result"] == "SKIP":
            print("skipped:", test["name"], output.strip().rpartition("\n")[2])
        else:
            print("passed", counted.group(1) or counted.group(2) if counted else 1)
        for reason in re.findall(r"^(?:SKIPPED \[\d+\]|\[SKIP\]) (.*)", output, re.MULTILINE):
            print("skipped:", reason)
