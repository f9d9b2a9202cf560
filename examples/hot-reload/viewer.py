"""Renders scene.comp with Vulkan into the terminal, and swaps the shader whenever it is saved.

pip install vulkan
gpubuild daemon start examples/hot-reload
python examples/hot-reload/viewer.py
"""

import contextlib
import time
from pathlib import Path

from canvas import Canvas

from gpubuild.daemon.client import Client

SHADER = "generic/scene.comp.spv"
WIDTH, HEIGHT = 72, 40
FRAME_SECONDS = 1 / 30


def format_pixels(pixels):
    """Each character is two pixels, one above the other."""

    def format_color(x, y):
        start = 4 * (y * WIDTH + x)
        return ";".join(map(str, pixels[start : start + 3]))

    return "".join(
        "".join(
            f"\x1b[38;2;{format_color(x, y)};48;2;{format_color(x, y + 1)}m▀" for x in range(WIDTH)
        )
        + "\x1b[0m\n"
        for y in range(0, HEIGHT, 2)
    )


def main():
    canvas, start = Canvas(WIDTH, HEIGHT), time.monotonic()
    status = "waiting for `gpubuild watch` or `gpubuild daemon start`"
    print("\x1b[2J", end="")
    with Client(Path(__file__).parent) as client:
        while True:
            if reload := client.poll(FRAME_SECONDS):
                if SHADER in reload.outputs:
                    canvas.swap_shader((reload.out / SHADER).read_bytes())
                status = "up to date" if reload.ok else "errors: showing the last good shader"
            frame = format_pixels(canvas.render_frame(time.monotonic() - start))
            print(f"\x1b[H{frame}{status}\x1b[K", flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
