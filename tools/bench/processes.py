"""Child processes that log to files and end by a deadline."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class StepFailed(Exception):
    """One measurement cannot be had. The others go on."""


@dataclass
class Limits:
    """Shared by all processes. A change holds for the waits in progress too."""

    deadline: float  # of time.monotonic()
    seconds_per_wait: float  # so that one process that hangs cannot use up all the time


class Process:
    def __init__(
        self, command: Sequence[object], log: Path, limits: Limits, env: Mapping[str, str]
    ) -> None:
        if time.monotonic() >= limits.deadline:
            raise StepFailed("out of time")
        self.log, self.limits = log, limits
        self.usage: dict[str, float] = {}
        self.start = time.monotonic()
        words = [str(word) for word in command]
        log.write_text(" ".join(words) + "\n")
        with log.open("a") as output:
            self.child = subprocess.Popen(
                words,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**os.environ, **env},
                bufsize=0,
                start_new_session=True,
            )

    def running(self) -> bool:
        if self.child.returncode is None:
            pid, status, usage = os.wait4(self.child.pid, os.WNOHANG)
            if pid:
                self.kill_group()  # its workers would run beside the timings
                self.child.returncode = os.waitstatus_to_exitcode(status)
                self.usage = {
                    "seconds": time.monotonic() - self.start,
                    "cpu_seconds": usage.ru_utime + usage.ru_stime,
                    "peak_bytes": 1024 * usage.ru_maxrss,
                }
        return self.child.returncode is None

    def wait(self, file: Path, statuses: Sequence[int] = ()) -> None:
        """For it to make `file` and, given `statuses`, to end with one of them."""
        limit = time.monotonic() + self.limits.seconds_per_wait
        while self.running():
            if not statuses and file.exists():
                return
            if time.monotonic() >= min(limit, self.limits.deadline):
                self.stop()
                raise StepFailed(f"out of time (see {self.log.name})")
            time.sleep(0.01)
        if self.child.returncode not in statuses or not file.exists():
            last = self.log.read_text(errors="replace").strip().splitlines()[-1]
            raise StepFailed(f"status {self.child.returncode}: {last[:200]} (see {self.log.name})")

    def send_line(self) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.write(b"\n")

    def kill_group(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)

    def stop(self) -> None:
        if self.running():
            self.kill_group()
            self.child.wait()
