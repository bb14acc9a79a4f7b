"""A machine that QEMU emulates. All it has of a network is its SSH port, on our loopback."""

import json
import os
import socket
import subprocess

from tests.platforms.image import base_image
from tests.support.site import until

PATIENCE = 600
"""Seconds. Emulation is some twenty times slower than the machine."""
KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 mitigations=off norandmaps"
"""With programs at fixed addresses, QEMU translates each of them only once."""


class Guest:
    def __init__(self, folder):
        self.folder, self.image = folder, base_image()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        disk = folder / "disk"
        overlay = ["-f", "qcow2", "-b", self.image / "disk", "-F", "raw", disk]
        subprocess.run(["qemu-img", "create", "-q", *overlay], check=True)
        self._qemu = subprocess.Popen(
            [
                *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "1G"),
                *("-nodefaults", "-display", "none", "-serial", f"file:{folder}/console.log"),
                *("-kernel", self.image / "vmlinuz", "-initrd", self.image / "initrd.img"),
                *("-append", KERNEL_OPTIONS),
                *("-drive", f"file={disk},if=virtio,cache=unsafe", "-device", "virtio-rng"),
                *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
            ],
            stdin=subprocess.DEVNULL,
        )
        self.root = Login(self, "root")

    def wait_for_boot(self, *, after=None):
        """Give the boot's id."""

        def booted():
            assert self._qemu.poll() is None, "QEMU has exited"
            command = "systemctl is-system-running --wait >&2; cat /proc/sys/kernel/random/boot_id"
            boot = self.root.run(command, check=False)
            return boot != after and boot

        return until(booted, within=PATIENCE, what=f"a boot; see {self.folder}/console.log")

    def reboot(self, command):
        boot = self.wait_for_boot()
        self.root.run(command, check=False)
        self.wait_for_boot(after=boot)

    def close(self):
        self._qemu.kill()
        self._qemu.wait()


class Login:
    """An account's SSH session, which lasts until `log_out`."""

    def __init__(self, guest, name):
        self.guest, self.name = guest, name
        options = {
            "BatchMode": "yes",
            "ConnectTimeout": 30,
            "ControlMaster": "auto",
            "ControlPath": guest.folder / name,
            "ControlPersist": "yes",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "IdentityFile": guest.image / "key",
            "LogLevel": "ERROR",
            "Port": guest.port,
            "ServerAliveInterval": 15,
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": os.devnull,
        }
        flags = [f"-o{option}={value}" for option, value in options.items()]
        self._ssh = ["ssh", "-F", "none", *flags, f"{name}@127.0.0.1"]

    def run(self, command, *, stdin=b"", check=True):
        """What a shell command prints."""
        argv = [*self._ssh, f'PATH="$HOME/bin:$PATH"; {command}']
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=PATIENCE)
        assert not check or done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    def json(self, command):
        return json.loads(self.run(f"{command} --json"))

    def read(self, path):
        return self.run(f"cat {path}")

    def write(self, path, content):
        self.run(f"cat > {path}", stdin=content)

    def wait_until(self, condition):
        self.run(f"until {condition}; do sleep 1; done")

    def log_out(self):
        subprocess.run([*self._ssh, "-O", "exit"], capture_output=True)
        self.guest.root.wait_until(f"! loginctl list-sessions | grep -qw {self.name}")
