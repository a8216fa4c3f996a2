"""Drives headless Chromium on local files, through its DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it does not start as root otherwise
]
TIMEOUT_S = 120
SHIFT = 8


class Browser:
    """One tab. `problems` collects the page's errors, and `requests` what it tried to load."""

    def __init__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # The protocol runs on descriptors 3 and 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *FLAGS]
            + [f"--user-data-dir={self.profile.name}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self.unread, self.last_id, self.session = b"", 0, {}
        self.problems, self.requests, self.loaded = [], [], False

    def __enter__(self):
        try:
            tab = self.send("Target.createTarget", url="about:blank")
            self.session = self.send("Target.attachToTarget", **tab, flatten=True)
            for domain in ["Page", "Runtime", "Log", "Network"]:
                self.send(f"{domain}.enable")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium hangs"
            more = self.process.stdout.read(1 << 16)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        match message.get("method"):
            case "Log.entryAdded" if message["params"]["entry"]["level"] != "error":
                pass
            case "Runtime.exceptionThrown" | "Log.entryAdded":
                self.problems.append(message["params"])
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Page.loadEventFired":
                self.loaded = True
        return message

    def send(self, method, **parameters):
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width=1280, height=720, scale=1, theme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        scheme = {"name": "prefers-color-scheme", "value": theme}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        self.send("Emulation.setEmulatedMedia", features=[scheme])
        self.problems, self.requests, self.loaded = [], [], False
        self.send("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.loaded:
            self.receive()

    def open_timeline(self, path, **options):
        """Opens a page of `weir view`, and names its state `timeline`."""
        self.open(path, **options)
        self.evaluate("timelineReady.then((ready) => { window.timeline = ready; })")

    def reload_timeline(self):
        self.requests, self.loaded = [], False
        self.send("Page.reload")
        while not self.loaded:
            self.receive()
        self.evaluate("timelineReady.then((ready) => { window.timeline = ready; })")

    def evaluate(self, script):
        reply = self.send(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def settle(self):
        """Waits until what was asked for is drawn."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def press(self, *keys, modifiers=0):
        for key in keys:
            typed = {"text": key} if len(key) == 1 else {}
            self.send(
                "Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers, **typed
            )
        self.settle()

    def mouse(self, kind, point, **more):
        self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", x=point[0], y=point[1], **more)

    def drag(self, start, end, modifiers=0):
        held = {"button": "left", "clickCount": 1, "modifiers": modifiers}
        self.mouse("Moved", start)
        self.mouse("Pressed", start, **held)
        self.mouse("Moved", end, **held)
        self.mouse("Released", end, **held)
        self.settle()

    def click(self, point):
        self.drag(point, point)

    def screenshot(self, path):
        self.settle()
        Path(path).write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))
