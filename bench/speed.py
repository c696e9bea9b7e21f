"""Runs twite and its peers in turns, and prints a table of their speeds beside the targets."""

import argparse
import dataclasses
import fnmatch
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import report
import workload
from oracles import smollm
from oracles.smollm import Command
from runtimes import Ik, LiteRtLm, LlamaCpp, RunError, Runtime, Setup, Twite, run
from workload import Case, Figures


def choose_cases(patterns: list[str]) -> list[Case]:
    sets = {"table": list(workload.table()), "wider": list(workload.wider())}
    known = sets["table"] + sets["wider"]
    chosen: list[Case] = []
    for pattern in patterns:
        found = sets.get(pattern) or [
            case for case in known if case.group == pattern or fnmatch.fnmatch(case.name, pattern)
        ]
        if not found:
            names = " ".join(case.name for case in known)
            raise SystemExit(f"No case matches {pattern}. There are: table wider {names}")
        chosen += [case for case in found if case not in chosen]
    return chosen


def narrow(case: Case, start: str) -> Case:
    kept = tuple(each for each in case.measures if each.title.lower().startswith(start.lower()))
    return dataclasses.replace(case, measures=kept)


def peers_of(case: Case, options: argparse.Namespace) -> list[Runtime]:
    if not case.is_gguf:
        return [LiteRtLm()]
    folders = (options.llama_cpp, options.ik)
    if case.level:
        folders = (options.llama_cpp_avx2, options.ik_avx2)
    named = zip((LlamaCpp, Ik), folders, strict=True)
    return [kind(folder) for kind, folder in named if folder and kind.runs(case)]


def build_limits() -> Path:
    program = smollm.CACHE / "limits"
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    flags = ["-O2", native, "-D_GNU_SOURCE", "-pthread"]
    subprocess.run(["cc", *flags, Path(__file__).with_name("limits.c"), "-o", program], check=True)
    return program


def processor() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return name[1] if name else platform.machine()


def compare(case: Case, file: Path, options: argparse.Namespace) -> list[Any]:
    """A row for each measure, with every runtime's figure from every round."""
    twite = Twite(options.twite)
    runtimes = [twite, *peers_of(case, options)]
    rounds: dict[str, list[Figures]] = {runtime.name: [] for runtime in runtimes}
    with tempfile.TemporaryDirectory(dir=smollm.CACHE, prefix="packed-") as cache:
        setup = Setup(case, file, case.threads or options.threads, Path(cache))
        for runtime in runtimes:
            runtime.prepare(setup)
        os.sync()  # or writing packed weights back would fall into the first round
        for index in range(min(options.rounds, case.rounds or options.rounds)):
            for runtime in runtimes[:: -1 if index % 2 else 1]:
                rounds[runtime.name].append(runtime.measure(setup))
    gguf_bytes = twite.weight_bytes(file) if case.is_gguf else 0
    return [
        {
            "group": case.group,
            "model": case.model,
            "measure": measure.title,
            "is_speed": measure.is_speed,
            "target": measure.target,
            "demands": workload.demands(case, measure, gguf_bytes),
            "figures": {name: [each[measure] for each in all_] for name, all_ in rounds.items()},
        }
        for measure in case.measures
    ]


def main(options: argparse.Namespace) -> None:
    cases = [narrow(case, options.measure) for case in choose_cases(options.cases)]
    cases = [case for case in cases if case.measures]
    for case in [case for case in cases if not peers_of(case, options)]:
        print(f"Leaving out {case.name}: no peer's folder is named for it", file=sys.stderr)
        cases.remove(case)
    quantizer = options.llama_cpp and options.llama_cpp / "llama-quantize"
    files = {case: case.file(quantizer) for case in cases}
    limits: Command = [build_limits(), str(options.threads)]
    results: Any = {
        "processor": processor(),
        "threads": options.threads,
        "litert_lm": importlib.metadata.version("litert-lm-api"),
        "limits": [json.loads(run(limits)[0])],
        "rows": [],
    }
    failed = []
    for case, file in files.items():
        started = time.monotonic()
        try:
            rows = compare(case, file, options)
        except RunError as error:  # the other cases are still worth their time
            print(error, file=sys.stderr)
            failed.append(case.name)
            continue
        results["rows"] += rows
        results["limits"].append(json.loads(run(limits)[0]))
        ratios = ", ".join(f"{report.ratio(row):.2f}" for row in rows)
        print(f"{case.name}: {ratios}, in {time.monotonic() - started:.0f} s", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    report.publish([results], options.chart)
    if failed:
        raise RunError(f"These cases failed: {' '.join(failed)}")
