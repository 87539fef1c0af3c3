"""One build of one package, in a sandbox that has no network and only one linker."""

import json
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from catalog import HERE, Package, Run
from planted import PLANTED
from system import PROFILES, System

NOBODY = 65534
TIME_LIMIT = 1200
# These take time, and read nothing that a linker decides.
SKIPPED_TOOLS = ["dpkg-genbuildinfo", "dh_buildinfo", "dh_md5sums", "dh_strip_nondeterminism"]


@dataclass(frozen=True)
class Relink:
    binary: Path
    commit: str
    run: Run


def is_finished(result: Path) -> bool:
    return (result / "build.json").exists()


def build(system: System, package: Package, relink: Relink | None, cache: Path, result: Path) -> None:
    """Builds with GNU ld if there is no `relink`. inside/build says what `result` then holds."""
    shutil.rmtree(result, ignore_errors=True)
    for folder in [cache, result]:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.chown(folder, NOBODY, NOBODY)
    source = system.source(package)
    assert source, package.name
    environment = {
        "PATH": "/opt/rebuild/bin:/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/build/home",
        "LC_ALL": "C.UTF-8",
        "CCACHE_DIR": "/cache/ccache",
        "DEB_BUILD_OPTIONS": "nodoc parallel=1",
        "DEB_BUILD_PROFILES": PROFILES.replace(",", " "),
        # libtool is much faster with dash.
        "CONFIG_SHELL": "/bin/dash",
        "DPKG_DEB_COMPRESSOR_TYPE": "none",
        **package.environment,
    }
    command: list[str | Path] = [
        *("timeout", "--signal=KILL", str(TIME_LIMIT)),
        *("bwrap", "--ro-bind", system.root, "/", "--dev", "/dev", "--proc", "/proc"),
        *("--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"),
        *("--new-session", "--clearenv"),
        *("--bind", cache, "/cache", "--bind", result, "/result", "--ro-bind", HERE / "inside", "/opt/rebuild"),
        *("--ro-bind", system.sources, "/sources"),
    ]
    for name in ["/build", "/tmp", "/var/tmp", "/dev/shm"]:
        command += ["--perms", "1777", "--tmpfs", name]
    for name, value in environment.items():
        command += ["--setenv", name, value]
    programs = system.root / "usr/bin"
    for name in SKIPPED_TOOLS:
        if (programs / name).exists():
            command += ["--ro-bind", programs / "true", f"/usr/bin/{name}"]
    if relink:
        command += ["--tmpfs", "/opt/relink", "--ro-bind", relink.binary, "/opt/relink/ld"]
        if relink.run.has_updates:
            command += ["--dir", "/opt/relink/updates"]
        if relink.run.has_planted_faults:
            command += ["--setenv", "PLANTED", " ".join(PLANTED)]
        # Every other name of a linker is a symbolic link to one of these.
        for linker in programs.glob("*-ld.*"):
            if not linker.is_symlink():
                command += ["--ro-bind", HERE / "inside/ld", f"/usr/bin/{linker.name}"]
    command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "/opt/rebuild/build"]
    command += [f"/sources/{source}", "binary" if package.builds_all else "any", *package.removed]
    start = time.monotonic()
    with open(result / "log", "w") as log:
        shutil.chown(log.name, NOBODY, NOBODY)
        status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode
    record = {
        "source": source,
        "status": status,
        "seconds": round(time.monotonic() - start),
        "commit": relink and relink.commit,
    }
    (result / "build.json").write_text(json.dumps(record))
