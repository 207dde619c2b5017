"""Installs the programs that a real cluster needs, and builds its images."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from approver.sandbox.programs import CONTROL_PLANE_PACKAGES, install

ROOT = Path(__file__).parent.parent.parent
SCRIPTS = Path(__file__).with_name("scripts")
FIRST_RELEASE = "541dbdc"
KUBERNETES = (*CONTROL_PLANE_PACKAGES, "kubernetes==1.34.3")
# None of these starts a service. Each is found by one of its files.
DEBIAN_PACKAGES = {
    "buildah": "/usr/bin/buildah",
    "containernetworking-plugins": "/usr/lib/cni/ptp",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    "debootstrap": "/usr/sbin/debootstrap",
    "gcc": "/usr/bin/gcc",
    "iproute2": "/usr/bin/ip",
    "iptables": "/usr/sbin/iptables",
    "libc6-dev": "/usr/include/unistd.h",
    "procps": "/usr/bin/pgrep",
    "runc": "/usr/sbin/runc",
}


def run(*command, timeout=300, **options):
    """Returns the standard output. A failure shows both outputs."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    if done.returncode:
        raise CommandError(
            f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


class CommandError(Exception):
    pass


def kubernetes_prefix():
    return asyncio.run(install(*KUBERNETES)).parent


def install_packages():
    missing = [
        name
        for name, file in DEBIAN_PACKAGES.items()
        if not (Path(file).exists() or shutil.which(Path(file).name))
    ]
    run("apt-get", "update")
    if missing:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=env)


def unpack_containerd(folder):
    """Installing the package would start containerd as the host's root."""
    folder.mkdir()
    run("apt-get", "download", "containerd", cwd=folder)
    [package] = folder.glob("*.deb")
    run("dpkg-deb", "--extract", package, folder)


def unpack_first_release(folder):
    folder.mkdir()
    run(
        "git",
        "-c",
        f"safe.directory={ROOT}",
        "archive",
        "-o",
        folder / "source.tar",
        FIRST_RELEASE,
        cwd=ROOT,
    )
    run("tar", "-xf", "source.tar", cwd=folder)


def build_images(folder, first_release):
    """The current image is built on a base whose user is not root, as on OpenShift."""
    work = folder / "work"
    work.mkdir(parents=True)
    base = kubernetes_prefix().parent / "debian-bookworm-python.tar"
    images = f"{ROOT}:current:1001", f"{first_release}:first-release:0"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"}
    run(SCRIPTS / "build-images.sh", work, base, folder, *images, env=env, timeout=1800)
    shutil.rmtree(work)
