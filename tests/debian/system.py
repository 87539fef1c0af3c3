"""A Debian system in a folder, with the packages' build dependencies. All systems build stable's sources."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import catalog
from catalog import STABLE, Package

PROFILES = "nodoc,nobiarch,noudeb"
TOOLS = "ccache,debhelper,fakeroot,file"


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def mirror() -> str:
    """Where this machine gets Debian's main archive from."""
    found = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not found:
        raise SystemExit("apt knows no Debian archive: add one to its sources, and run apt-get update")
    return found[0]


class System:
    def __init__(self, folder: Path, suite: str) -> None:
        self.suite = suite
        self.root = folder / suite
        self.sources = folder / "sources"

    def bootstrap(self) -> None:
        unfinished = self.root.with_suffix(".unfinished")
        subprocess.run(["rm", "-rf", "--one-file-system", unfinished], check=True)
        # Proxies and the like.
        options = output_of("apt-config", "dump").splitlines()
        subprocess.run(
            [
                *("mmdebstrap", "--variant=buildd", f"--include={TOOLS}", "--skip=cleanup/apt/lists"),
                *(f"--aptopt={line}" for line in options if line.startswith(("Acquire::http", "Acquire::Check"))),
                *("--dpkgopt=force-unsafe-io", self.suite, unfinished),
                *(f"{kind} {mirror()} {self.suite} main" for kind in ["deb", "deb-src"]),
            ],
            check=True,
        )
        unfinished.rename(self.root)

    def apt(self, *words: str) -> None:
        subprocess.run(
            [
                *("bwrap", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"),
                *("--bind", self.sources, "/sources", "--chdir", "/sources"),
                *("--setenv", "DEBIAN_FRONTEND", "noninteractive", "--setenv", "LC_ALL", "C"),
                *("--setenv", "PATH", "/usr/sbin:/usr/bin"),
                *("apt-get", "-qq", "--no-install-recommends", "-o", "APT::Sandbox::User=root", *words),
            ],
            check=True,
        )

    def source(self, package: Package) -> str | None:
        """The name of its .dsc file."""
        return next((path.name for path in self.sources.glob(f"{package.name}_*.dsc")), None)

    def prepare(self, packages: Sequence[Package]) -> None:
        """Installs for all packages at once, since a configure script uses whatever it finds."""
        if self.suite != STABLE:
            System(self.root.parent, STABLE).prepare(catalog.load())
        if not self.root.exists():
            self.bootstrap()
        self.sources.mkdir(exist_ok=True)
        for name in ["sources", "build", "cache", "result", "opt/rebuild", "opt/relink"]:
            (self.root / name).mkdir(parents=True, exist_ok=True)
        record = self.root / "opt/prepared"
        prepared = record.read_text().split() if record.exists() else []
        missing = [package for package in packages if package.name not in prepared]
        if not missing:
            return
        if self.suite == STABLE:
            self.apt("source", "--only-source", "--download-only", *(package.name for package in missing))
        for builds_all, scope in [(False, ["--arch-only"]), (True, [])]:
            if files := [f"./{self.source(package)}" for package in missing if package.builds_all == builds_all]:
                self.apt("build-dep", f"--build-profiles={PROFILES}", *scope, *files)
        self.apt("clean")
        record.write_text("\n".join(prepared + [package.name for package in missing]))
