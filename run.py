"""Sets up .venv if need be, then runs the app.

python run.py                 serve the page
python run.py test            run the tests; further words go to pytest
python run.py check           run ruff and mypy
python run.py COMMAND ...     any other `emstremo` command
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
CPU_WHEELS = "https://download.pytorch.org/whl/cpu"
EXTRAS = {"test": "[dev]", "check": "[dev]", "train": "[train]", "evaluate": "[train]"}


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    # Standard output is kept for the command's own answer.
    output = subprocess.DEVNULL if quiet else sys.stderr
    return subprocess.call([PYTHON, "-m", "pip", "install", *arguments], stdout=output, stderr=output) == 0


def install(extra: str) -> None:
    requirements = (ROOT / "requirements.txt").read_text()
    wanted = hashlib.sha256(f"{ROOT}{requirements}".encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    # Written last, so that an interrupted set-up runs again.
    done = VENV / f"installed-{wanted[:12]}{extra}"
    if done.exists():
        return
    print("Setting up .venv. This takes a few minutes, once.", file=sys.stderr)
    try:
        venv.create(VENV, with_pip=True)
    except subprocess.CalledProcessError:
        sys.exit("Python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv.")
    torch = next(line for line in requirements.split() if line.startswith("torch"))
    ready = True
    # On Linux the default torch brings gigabytes of CUDA. A wheel that pip already has at hand comes first.
    if sys.platform == "linux" and not shutil.which("nvidia-smi"):
        at_hand = pip_install("--no-deps", "--no-index", torch, quiet=True)
        ready = at_hand or pip_install("--no-deps", "--index-url", CPU_WHEELS, torch)
    if not (ready and pip_install("--editable", f"{ROOT}{extra}")):
        sys.exit("The set-up failed: check the connection and the disk, then run this again.")
    done.touch()


def install_browser() -> None:
    if shutil.which("chromium"):
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.call(["apt-get", "update", "-qq"])
        subprocess.call(["apt-get", "install", "-y", "-qq", "chromium"])
    if not shutil.which("chromium"):
        subprocess.check_call([PYTHON, "-m", "playwright", "install", "chromium"])


def main(words: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Emstremo needs Python 3.11 or newer.")
    if not words or words[0].startswith("-"):
        words = ["serve", *words]
    install(EXTRAS.get(words[0], ""))
    if words[0] == "test":
        install_browser()
        return subprocess.call([PYTHON, "-m", "pytest", *words[1:]], cwd=ROOT)
    if words[0] == "check":
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])
        return max(subprocess.call([PYTHON, "-m", *check], cwd=ROOT) for check in checks)
    command = [PYTHON, "-m", "emstremo", *words]
    if os.name == "posix":  # the app takes this process over, so a signal reaches it
        os.execv(PYTHON, command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
