"""The guest's disk: this machine's release of Debian, with systemd and two ordinary accounts."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from archond.model.values import digest

PACKAGES = "dbus,dbus-user-session,linux-image-cloud-amd64,openssh-server,procps,sudo,systemd-sysv"
SETUP = r"""
echo guest > /etc/hostname
echo '127.0.0.1 localhost guest' > /etc/hosts
echo '/dev/vda / ext4 defaults 0 0' > /etc/fstab
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n' > /etc/systemd/network/wired.network
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer
cp /key.pub /etc/ssh/authorized_keys
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' > /etc/ssh/sshd_config.d/key.conf
for account in lingering sudoer; do useradd --create-home --shell /bin/bash "$account"; done
echo 'sudoer ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/sudoer
apt-get clean
"""


def base_image() -> Path:
    """A folder with `disk`, `vmlinuz`, `initrd.img` and the `key` that logs in. It is kept."""
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]  # The binary needs our glibc.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "archond-guest")
    folder = cache / f"{release}-{digest([PACKAGES, SETUP])[:8]}"
    if not folder.exists():
        unfinished = cache / "unfinished"
        if unfinished.exists():
            _delete(unfinished)
        unfinished.mkdir(parents=True)
        _build(release, unfinished)
        unfinished.rename(folder)
    return folder


def _build(release: str, folder: Path) -> None:
    root = folder / "root"
    include = f"--include={PACKAGES}"
    # In a namespace, what debootstrap mounts is gone with it, even if it is interrupted.
    _run("unshare", "--mount", "debootstrap", "--variant=minbase", include, release, root)
    _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    shutil.copy(folder / "key.pub", root)
    _run("chroot", root, "sh", "-ec", SETUP)
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, folder)
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "3G")
    _delete(root)


def _delete(folder: Path) -> None:
    _run("rm", "-rf", "--one-file-system", folder)


def _run(*argv) -> None:
    subprocess.run(argv, check=True)
