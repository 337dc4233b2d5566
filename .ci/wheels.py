"""Check that pip would install only wheels, on every platform and Python that the guide claims.

pip selects the newest allowed version, even if it has no wheel for the platform. This script
resolves the versions on Linux, then downloads exactly those as wheels for each target platform.
"""

import json
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_GLIBCS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_24", "manylinux2014")
# Compatible wheel tags by (sys.platform, platform.machine()).
PLATFORMS = {
    ("linux", "x86_64"): [f"{glibc}_x86_64" for glibc in _GLIBCS],
    ("linux", "aarch64"): [f"{glibc}_aarch64" for glibc in _GLIBCS],
    ("darwin", "x86_64"): ["macosx_14_0_x86_64"],
    ("darwin", "arm64"): ["macosx_14_0_arm64"],
    ("win32", "AMD64"): ["win_amd64"],
    ("win32", "ARM64"): ["win_arm64"],
}
PROJECT = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())["project"]


def run_pip(command, python, tags, *arguments):
    target = ["--only-binary=:all:", f"--python-version={python}"]
    target += [f"--platform={tag}" for tag in tags]
    full_command = [sys.executable, "-m", "pip", *command.split(), "--quiet", *target, *arguments]
    return subprocess.run(full_command, capture_output=True, text=True, check=True).stdout


def check_platform(platform, python):
    machine = {"sys_platform": platform[0], "platform_machine": platform[1]}
    requirements = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, PROJECT["dependencies"])
        if not requirement.marker
        or requirement.marker.evaluate(machine | {"python_version": python})
    ]
    with tempfile.TemporaryDirectory() as directory:
        try:
            dry_run = "install --dry-run --ignore-installed --report=-"
            report = run_pip(
                dry_run,
                python,
                PLATFORMS["linux", "x86_64"],
                f"--target={directory}",
                *requirements,
            )
            packages = [entry["metadata"] for entry in json.loads(report)["install"]]
            pins = [f"{package['name']}=={package['version']}" for package in packages]
            run_pip("download --no-deps", python, PLATFORMS[platform], f"--dest={directory}", *pins)
        except subprocess.CalledProcessError as error:
            print(*platform, python, error.stderr.splitlines()[-1])
            return False
    print(*platform, python, next((pin for pin in pins if "numba" in pin), "without Numba"))
    return True


with ThreadPoolExecutor(2) as pool:
    results = [pool.submit(check_platform, *pair) for pair in product(PLATFORMS, PYTHONS)]
sys.exit(not all(result.result() for result in results))
