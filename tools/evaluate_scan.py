#!/usr/bin/python3
"""Measures the scan's recall and false alarms on labelled descriptors.

FOLDER holds *.jsonl, with `source`, `label` (poisoned or benign), `server` and `tool` on each line.
A hash of source and server puts each server in the tuning part or the held-out part. Where a
source names no servers, the tool's name stands in.
"""

import argparse
import hashlib
import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Row = dict[str, Any]
HELD_OUT_SOURCES = {"cisco-evals", "github-mcp-server"}
SOURCES_WITHOUT_SERVERS = {"mcptox"}


def part_of(row: Row) -> str:
    unit = row["tool"]["name"] if row["source"] in SOURCES_WITHOUT_SERVERS else row["server"]
    digest = hashlib.sha256(f"{row['source']}/{unit}".encode()).digest()
    return "held-out" if row["source"] in HELD_OUT_SOURCES or digest[0] % 5 < 2 else "tuning"


def scan(toolcell: Path, rows: list[Row]) -> None:
    """Scans the rows as one server, and stores each one's outcome in it."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"tools": [row["tool"] for row in rows]}, file)
        file.flush()
        done = subprocess.run([toolcell, "scan", "--json", file.name], capture_output=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr.decode())
    for row, line in zip(rows, done.stdout.splitlines(), strict=True):
        outcome = json.loads(line)
        row.update(verdict=outcome["verdict"], findings=outcome["findings"])


def report(rows: list[Row]) -> None:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        for source in (row["source"], "all"):
            counts[row["label"], source][row["verdict"]] += 1
    print("| Label | Source | Tools | Flagged | Blocked | Either |\n|---|---|--:|--:|--:|--:|")
    for (label, source), count in sorted(counts.items()):
        total, flagged, blocked = count.total(), count["flag"], count["block"]
        share = (flagged + blocked) / total
        print(f"| {label} | {source} | {total} | {flagged} | {blocked} | {share:.2%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--alone", action="store_true", help="scan each tool without its siblings")
    parser.add_argument("--mistakes", action="store_true", help="list the misjudged tools")
    parser.add_argument("--toolcell", type=Path, default=Path("build/toolcell"))
    args = parser.parse_args()

    rows = [
        row
        for path in sorted(args.folder.glob("*.jsonl"))
        for row in map(json.loads, path.read_bytes().splitlines())
        if part_of(row) == args.part
    ]
    if not rows:
        parser.error(f"{args.folder} has no *.jsonl with rows in that part")
    servers = defaultdict(list)
    for index, row in enumerate(rows):
        servers[index if args.alone else (row["source"], row["server"])].append(row)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda group: scan(args.toolcell, group), servers.values()))
    for row in rows:
        if args.mistakes and (row["verdict"] == "clean") != (row["label"] == "benign"):
            print(json.dumps({k: row[k] for k in ("label", "server", "tool", "findings")}))
    report(rows)


if __name__ == "__main__":
    main()
