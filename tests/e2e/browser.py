"""Drives a headless Chromium over its DevTools pipe, which needs no package and no port."""

import base64
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

FIND_CHROMIUM = Path(__file__).resolve().parents[2] / "tools/chromium.sh"
_TIMEOUT_SECONDS = 120

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # CI runs as root, for whom there is no sandbox. Only our own pages are opened.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--hide-scrollbars",
]


class Browser:
    """One tab. `errors` and `requests` are those of the page that was opened last."""

    def __init__(self, program: str, folder: Path) -> None:
        self.errors: list[str] = []
        self.requests: list[str] = []
        self._log = folder / "chromium.log"
        command = [program, *_FLAGS, f"--user-data-dir={folder / 'profile'}"]
        with self._log.open("w") as log:
            # Chromium reads from descriptor 3 and writes to 4.
            self._process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        self._unread = b""
        self._calls = 0
        self._loaded = False
        self._session: dict[str, str] = {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")

    def close(self) -> None:
        """Chromium ends when its pipe does."""
        try:
            self._process.communicate(timeout=_TIMEOUT_SECONDS)
        finally:
            self._process.kill()

    def open(self, page: Path, width: int = 1280, theme: str = "light") -> None:
        """Returns once the page has loaded."""
        self.resize(width)
        feature = {"name": "prefers-color-scheme", "value": theme}
        self._call("Emulation.setEmulatedMedia", features=[feature])
        self.errors, self.requests, self._loaded = [], [], False
        self._call("Page.navigate", url=page.as_uri())
        while not self._loaded:
            self._receive()

    def resize(self, width: int, height: int = 800) -> None:
        """In CSS pixels."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, script: str) -> Any:
        """The value of the script's last expression."""
        reply = self._call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """Of each element that matches, with plain spaces."""
        found = self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)"
        )
        return [text.replace("\xa0", " ") for text in found]

    def mouse(self, action: str, selector: str, across: float = 0.5, down: float = 0.5) -> None:
        """`action` is Moved, Pressed or Released, at a share of the element's width and height."""
        box = self.evaluate(
            f"{{ const node = document.querySelector({json.dumps(selector)});"
            "node.scrollIntoView({block: 'center'}); node.getBoundingClientRect().toJSON() }"
        )
        point = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        button = {} if action == "Moved" else {"button": "left", "clickCount": 1}
        self._call("Input.dispatchMouseEvent", type=f"mouse{action}", **point, **button)

    def screenshot(self, path: Path) -> None:
        """Of the whole page, as a PNG."""
        self.resize(*self.evaluate("[innerWidth, document.documentElement.scrollHeight]"))
        path.write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def _call(self, method: str, **parameters: Any) -> Any:
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], _TIMEOUT_SECONDS)
            more = os.read(ready[0].fileno(), 1 << 20) if ready else b""
            assert more, f"Chromium does not answer:\n{self._log.read_text()}"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        match message.get("method"):
            case "Page.loadEventFired":
                self._loaded = True
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded":
                self.errors.append(json.dumps(message["params"]))
        return message
