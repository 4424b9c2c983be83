"""Takes the README's picture of the monitor from tmux, under real traffic. As root, with Pillow:

    python3 tests/tui/screenshot.py BUILD_DIRECTORY docs/monitor.png
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

COLUMNS, ROWS = 110, 34
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 12
BACKGROUND, FOREGROUND = (22, 24, 29), (214, 218, 224)
COLOURS = {31: (240, 105, 110), 32: (125, 200, 120), 33: (230, 195, 105), 35: (200, 130, 225),
           36: (95, 190, 205), 39: FOREGROUND}
FONTS = {bold: ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", 15) for bold in (0, 1)}


def make_traffic(build, seconds):
    """A site whose counter has the mouse in its key, and a job whose file changes at times."""
    job = ["sekali", "run", "sh", "sales.sh"]
    Path("sales.sh").write_text("sleep 1.2; sort orders.csv\n")
    began = time.monotonic()
    jobs = []
    while (now := time.monotonic() - began) < seconds:
        if now > len(jobs) * seconds / 5:
            Path("orders.csv").write_text(f"Medan,{len(jobs) // 2}\n")
            jobs.append(subprocess.Popen(job, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL))
        traffic = [build / "tests/tui/traffic", "healthy", str(random.randint(25, 45)), "pages"]
        subprocess.run(traffic, check=True)
        if now > seconds / 3:
            counter = [build / "contrib/examples/counter", "--mouse", str(random.randint(15, 30))]
            subprocess.run(counter, check=True, stdout=subprocess.DEVNULL)
        time.sleep(0.1)
    for process in jobs:
        process.wait()


def blend(colour, share):
    return tuple(round(c * share + b * (1 - share)) for c, b in zip(colour, BACKGROUND))


def draw_cell(pen, left, top, character, colour, modes):
    right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
    if 7 in modes:
        pen.rectangle((left, top, right, bottom), colour)
        colour = BACKGROUND
    if "▁" <= character <= "█":
        eighths = ord(character) - ord("▁") + 1
        pen.rectangle((left, bottom + 1 - CELL_HEIGHT * eighths // 8, right, bottom), colour)
    else:
        pen.text((left, top), character, blend(colour, 0.6) if 2 in modes else colour,
                 FONTS[1 in modes])


def render(screen):
    size = (COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, BACKGROUND)
    pen = ImageDraw.Draw(image)
    colour, modes = FOREGROUND, set()
    for y, line in enumerate(screen.splitlines()):
        x = 0
        for codes, character in re.findall(r"\x1b\[([\d;]+)m|(.)", line):
            for code in map(int, re.findall(r"\d+", codes)):
                modes = modes | {code} if code else set()
                colour = COLOURS.get(code, colour) if code else FOREGROUND
            if character:
                draw_cell(pen, MARGIN + x * CELL_WIDTH, MARGIN + y * CELL_HEIGHT, character, colour,
                          modes)
                x += 1
    return image


def main():
    if sys.argv[1] != "--unshared":  # the /dev/shm that it mounts must be its own
        os.execvp("unshare", ["unshare", "--mount", sys.executable, __file__, "--unshared",
                              *sys.argv[1:]])
    build, picture = (Path(argument).resolve() for argument in sys.argv[2:])
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    os.environ.update(PATH=f"{build}/src/cli:{os.environ['PATH']}", LC_ALL="C.UTF-8",
                      SEKALI_STORE="web", SEKALI_MAX_SIZE="16M")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{directory}/tmux"]
        subprocess.run([*tmux, "new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS),
                        "sekali top -i 500ms", ";", "set", "status", "off"], check=True)
        try:
            make_traffic(build, 34)
            screen = subprocess.check_output([*tmux, "capture-pane", "-peN"], encoding="utf-8")
        finally:
            subprocess.run([*tmux, "kill-server"])
    render(screen).save(picture, optimize=True)


if __name__ == "__main__":
    main()
