"""Notes each thing that a daemon's event loop does and must not, as docs/architecture.md says.

Time is the thread's own CPU time, which a loaded machine does not stretch. Compiling modules and
collecting garbage are left out, since they fall on whichever task happens to be running.
"""

import gc
import os
import stat
import sys
import threading
import time
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path

import trio

import archond

LONGEST_STEP_SECONDS = 0.5

_FILE_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rmdir"}
_FILE_EVENTS |= {"os.rename", "os.link", "os.chmod", "os.utime", "os.truncate"}
_NEVER = {"subprocess.Popen", "shutil.rmtree", "os.walk", "socket.gethostbyname"}
_SYSTEM = ("/proc", "/dev", "/sys", "/etc", "/usr", sys.prefix, sys.base_prefix)
_lstat = os.lstat


class LoopWatch(trio.abc.Instrument):
    def __init__(self, home, report):
        self._home = f"{home}/"
        self._report = report
        self._thread = threading.get_ident()
        self._began = self._excused_at = time.thread_time()
        self._is_noting = False
        folders = [*_SYSTEM, *filter(None, sys.path), Path(archond.__file__).parents[1]]
        self._installed = tuple(f"{folder}/" for folder in folders)

    def install(self):
        trio.lowlevel.add_instrument(self)
        sys.addaudithook(self._audit)
        gc.callbacks.append(lambda phase, _: self._excuse(begins=phase == "start"))
        self._wrap(os, "stat", "access", "statvfs", check=self._touch)
        self._wrap(os, "lstat", "readlink", check=lambda path: self._touch(path, follows=False))
        self._wrap(os, "fsync", check=lambda _: self._note("fsync"))
        self._wrap(time, "sleep", check=lambda _: self._note("sleep"))

        def compile_module(*args, original=SourceFileLoader.source_to_code, **options):
            began, before = self._began, time.thread_time()
            code = original(*args, **options)
            if self._on_loop():
                self._began = began + time.thread_time() - before
            return code

        SourceFileLoader.source_to_code = compile_module

    def before_task_step(self, task):
        self._began = time.thread_time()

    def after_task_step(self, task):
        if (took := time.thread_time() - self._began) > LONGEST_STEP_SECONDS:
            frames = traceback.StackSummary.extract(task.iter_await_frames())
            self._note(f"{took:.2f} s of CPU in one step of {task.name}, which ended", frames)

    def _excuse(self, *, begins):
        if self._on_loop():
            now = time.thread_time()
            self._began += 0 if begins else now - self._excused_at
            self._excused_at = now

    def _on_loop(self):
        return threading.get_ident() == self._thread and not self._is_noting

    def _wrap(self, module, *names, check):
        for name in names:

            def checked(first, *args, original=getattr(module, name), **options):  # noqa: B008
                if self._on_loop():
                    check(first)
                return original(first, *args, **options)

            for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if getattr(module, name) in abilities:
                    abilities.add(checked)
            setattr(module, name, checked)

    def _audit(self, event, args):
        if event in _FILE_EVENTS and self._on_loop():
            self._touch(args[0], follows=event not in ("os.remove", "os.rename"))
        elif event in _NEVER and self._on_loop():
            self._note(event)

    def _touch(self, path, *, follows=True):
        if isinstance(path, int) or not (name := os.fsdecode(path or ".")).startswith("/"):
            return  # By a descriptor, whose opening was checked.
        if f"{name}/".startswith(self._home):
            if not self._is_plain(name if follows else name.rpartition("/")[0]):
                self._note(f"I/O on {name}, which is not a plain file of the home")
        elif not f"{name}/".startswith(self._installed):
            self._note(f"I/O on {name}, which is outside the home")

    def _is_plain(self, name):
        while len(name) > len(self._home):
            try:
                mode = _lstat(name).st_mode
            except OSError:
                mode = stat.S_IFREG
            if stat.S_ISLNK(mode) or stat.S_ISFIFO(mode):
                return False
            name = name.rpartition("/")[0]
        return True

    def _note(self, offence, frames=None):
        self._is_noting = True
        try:
            frames = traceback.extract_stack() if frames is None else frames
            ours = [f for f in frames if f.filename != __file__ and "/lib/python" not in f.filename]
            where = "".join(f"\n    {f.filename}:{f.lineno} in {f.name}" for f in ours[-6:])
            with open(self._report, "a") as file:  # noqa: PTH123
                print(f"{offence} at:{where}", file=file)
        finally:
            self._is_noting = False
