"""The manual's pages and their examples. Run as a program, it brings the examples up to date.

An example is a `console` block: commands after "$ ", each followed by all that it prints. A page's
commands run in order, in one folder that has traces/. A block marked `console gpu` is not run.
"""

import re
import tempfile
from pathlib import Path

from harness import PATH, ROOT, TRACES, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md"))]
EXAMPLE = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.M)


def printed(command, folder):
    env = {"PATH": PATH}
    return run("bash", "-c", f"exec 2>&1; {command}", cwd=folder, env=env, status=None).stdout


def rerun(page):
    """The text of PAGE with what its commands print today."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "traces").symlink_to(TRACES)

        def example(match):
            commands = COMMAND.findall(match[0])
            return "".join(f"$ {command}\n{printed(command, folder)}" for command in commands)

        return EXAMPLE.sub(example, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rerun(page))
