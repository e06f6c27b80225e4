"""Times toolcell beside a plain relay and bubblewrap: bench.py BUILD [ROUNDS].

docs/performance.md has the method.
"""
import contextlib
import json
import os
import platform
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SMALL_CALLS, LARGE_CALLS, STARTS_PER_ROUND, DEFAULT_ROUNDS = 5000, 50, 5, 7
RATE = "1000000/s"  # never reached, but every call is still counted
RELAY = "two-cat relay"
IS_ROOT = os.geteuid() == 0
UNUSED_UID = 1_999_999_999

# Figure, heading, the divisor that gives its unit, and decimal places.
COLUMNS = [("start_us", "Start ms", 1000, 1), ("small_p50_us", "Call p50 µs", 1, 1),
           ("small_p99_us", "Call p99 µs", 1, 1), ("large_p50_us", "1 MiB result ms", 1000, 2),
           ("pss_kib", "Idle PSS MiB", 1024, 1)]


@dataclass
class Contender:
    name: str
    wrapper: list[str]
    env: dict[str, str] = field(default_factory=dict)
    as_root: bool = False
    helper_pid: int | None = None
    samples: dict[str, list[float]] = field(default_factory=dict)

    def median(self, figure: str) -> float:
        return statistics.median(self.samples[figure])


def descendants(pid: int) -> list[int]:
    children = [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children")
                for child in listing.read_text().split()]
    return children + [pid for child in children for pid in descendants(child)]


def pss_kib(pid: int, server: Path) -> int:
    """The server's own does not count."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        if Path(f"/proc/{pid}/exe").readlink() != server:
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            return int(re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)[0])
    return 0


def run_session(contender: Contender, stage: Path, with_calls: bool) -> dict[str, float]:
    home = stage / ("root" if contender.as_root else "user")
    user: dict[str, Any] = {} if contender.as_root or not IS_ROOT else {
        "user": UNUSED_UID, "group": UNUSED_UID, "extra_groups": []}
    calls = [str(count * with_calls) for count in (SMALL_CALLS, LARGE_CALLS)]
    driver = subprocess.Popen(
        [str(stage / "driver"), *calls, *contender.wrapper, str(stage / "echo")], cwd=home,
        env={"PATH": "/usr/bin:/bin", "HOME": str(home), "TOOLCELL_HOME": str(home / "state"),
             **contender.env}, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **user)
    figures: dict[str, float] = {}
    event = os.waitid(os.P_PID, driver.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    if event and event.si_code == os.CLD_STOPPED:
        helper = contender.helper_pid
        pids = descendants(driver.pid) + ([helper, *descendants(helper)] if helper else [])
        if IS_ROOT:  # a confined supervisor shows its memory to nobody else
            figures["pss_kib"] = sum(pss_kib(pid, stage / "echo") for pid in pids)
        driver.send_signal(signal.SIGCONT)
    output, errors = driver.communicate()
    if driver.returncode != 0:
        sys.exit(f"bench: {contender.name} failed:\n{errors}")
    return {**figures, **json.loads(output)}


@contextlib.contextmanager
def system_helper(stage: Path) -> Iterator[int]:
    path = stage / "helper.sock"
    path.unlink(missing_ok=True)
    with subprocess.Popen([stage / "toolcelld", "--listen", path]) as helper:
        try:
            while helper.poll() is None and not path.exists():
                time.sleep(0.01)
            yield helper.pid
        finally:
            helper.terminate()


def list_contenders(stage: Path) -> list[Contender]:
    toolcell = [str(stage / "toolcell"), "run", "--rate", RATE]
    system = [word for folder in ("/usr", "/bin", "/lib", "/lib64", str(stage / "echo"))
              for word in ("--ro-bind-try", folder, folder)]
    contenders = [
        Contender("no wrapper", []),
        Contender(RELAY, ["sh", "-c", 'cat | "$0" | cat']),
        Contender("bubblewrap", ["bwrap", "--unshare-all", "--die-with-parent", "--new-session",
                                 *system, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]),
        Contender("toolcell, rootless", [*toolcell, "--"], {"TOOLCELL_HELPER": "none"})]
    if IS_ROOT:
        with_ebpf = [*toolcell, "--require", "ebpf", "--"]
        contenders += [
            Contender("toolcell, system helper", with_ebpf,
                      {"TOOLCELL_HELPER": str(stage / "helper.sock")}),
            Contender("toolcell, private helper", with_ebpf, as_root=True)]
    return contenders


def measure(contender: Contender, stage: Path) -> None:
    with contextlib.ExitStack() as stack:
        # The helper runs only for its own turn: its tracepoints would slow every other contender.
        if contender.env.get("TOOLCELL_HELPER", "none") != "none":
            contender.helper_pid = stack.enter_context(system_helper(stage))
        run_session(contender, stage, with_calls=False)  # warms caches, and makes keys once
        for index in range(STARTS_PER_ROUND):
            for figure, value in run_session(contender, stage, with_calls=index == 0).items():
                contender.samples.setdefault(figure, []).append(value)


def print_table(contenders: list[Contender]) -> None:
    relay = next(contender for contender in contenders if contender.name == RELAY)
    columns = [column for column in COLUMNS if column[0] in relay.samples]
    rows = [["Wrapper", *(heading for _, heading, _, _ in columns)]]
    for contender in contenders:
        rows.append([contender.name, *(
            f"{contender.median(figure) / unit:.{places}f} "
            f"({contender.median(figure) / relay.median(figure):.2f}×)"
            for figure, _, unit, places in columns)])
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for name, *cells in rows:
        print("|", " | ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")


def main() -> None:
    build = Path(sys.argv[1])
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_ROUNDS
    core = max(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {core})
    # Not /tmp: that may be in memory, and the chain's cost on a real disk belongs in the figures.
    with tempfile.TemporaryDirectory(prefix="toolcell-bench-", dir="/var/tmp") as folder:
        stage = Path(folder).resolve()
        stage.chmod(0o755)
        for name in ("toolcell", "toolcelld", "tools/bench/driver", "tools/bench/echo"):
            os.chmod(shutil.copy(build / name, stage), 0o755)
        for name in ("root", "user"):
            (stage / name).mkdir()
        if IS_ROOT:
            os.chown(stage / "user", UNUSED_UID, UNUSED_UID)
        contenders = list_contenders(stage)
        for turn in range(rounds):
            shift = turn % len(contenders)
            for contender in contenders[shift:] + contenders[:shift]:
                measure(contender, stage)
    print(f"Linux {platform.release()} on {platform.machine()}, pinned to core {core}, load "
          f"{os.getloadavg()[0]:.1f}. Medians of {rounds} rounds, with ratios to the {RELAY}.\n")
    print_table(contenders)
    if not IS_ROOT:
        print("\nThe helpers and the memory column need root: sudo make bench")


if __name__ == "__main__":
    main()
