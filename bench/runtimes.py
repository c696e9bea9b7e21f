"""twite and its peers, each driven through its own programs with its best settings."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oracles.smollm import Command
from workload import LONG, SHORT, Case, Figures, Kind, Measure

# 32 tokens for SmolLM2, which goes on with a word.
PROMPT = (
    "The old lighthouse keeper climbed the iron stairs every evening at dusk, trimmed the wick, "
    "polished the great lens and then sat down by the window to write in the"
)


class RunError(SystemExit):
    pass


def run(
    command: Command, environment: dict[str, str] | None = None, *, with_log: bool = False
) -> tuple[str, int]:
    """What a program prints, and the most bytes it held in memory, as the kernel counts them."""
    with tempfile.TemporaryDirectory() as folder:  # ik_llama.cpp leaves logs where it runs
        out, log = Path(folder) / "out", Path(folder) / "log"
        with out.open("w") as stdout, log.open("w") as stderr:
            variables = os.environ | (environment or {})
            process = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env=variables, cwd=folder
            )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        printed, logged = (path.read_text(errors="replace") for path in (out, log))
    if process.returncode:
        raise RunError(f"{logged}\nFailed: {' '.join(map(str, command))}")
    return printed + logged * with_log, usage.ru_maxrss * 1024


def milliseconds_to_text(command: Command) -> float:
    """From starting a program to the first byte that it prints, white space aside."""
    quiet = subprocess.DEVNULL
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as process:
        assert process.stdout
        while (byte := process.stdout.read(1)).isspace():
            pass
        elapsed = time.perf_counter() - started
        process.stdout.read()
    if process.returncode or not byte:
        raise RunError(f"Gave no text: {' '.join(map(str, command))}")
    return elapsed * 1e3


def words(*values: object) -> Command:
    return [str(value) for value in values]


@dataclass(frozen=True)
class Setup:
    case: Case
    file: Path
    threads: int
    cache: Path  # for packed weights

    def measures(self, *kinds: Kind) -> list[Measure]:
        return [measure for measure in self.case.measures if measure.kind in kinds]


class Runtime:
    name: str

    def measure(self, setup: Setup) -> Figures:
        raise NotImplementedError

    def prepare(self, setup: Setup) -> None:
        """Does what only a first run does."""


class Packing(Runtime):
    """A runtime that keeps packed weights, and whose benchmark is a prefill and then a reply."""

    def generate(self, setup: Setup, depth: int, prefill: int, decode: int) -> Any:
        raise NotImplementedError

    def first_token(self, setup: Setup, cache: Path) -> float:
        raise NotImplementedError

    def prepare(self, setup: Setup) -> None:
        self.first_token(setup, setup.cache)

    def measure(self, setup: Setup) -> Figures:
        figures: Figures = {}
        done = {}
        for measure in setup.measures(Kind.DECODE, Kind.PEAK_MEMORY):
            prompt = (0, measure.depth)
            if prompt not in done:
                done[prompt] = self.generate(setup, 0, measure.depth or 1, measure.tokens)
            speed, peak = done[prompt]["decode_tokens_per_second"], done[prompt]["peak"] / 2**20
            figures[measure] = speed if measure.is_speed else peak
        for measure in setup.measures(Kind.PREFILL):
            prompt = (measure.depth, measure.tokens)
            result = done.get(prompt) or self.generate(setup, *prompt, 1)
            figures[measure] = result["prefill_tokens_per_second"]
        for measure in setup.measures(Kind.FIRST_TOKEN):
            figures[measure] = self.first_token(setup, setup.cache)
        for measure in setup.measures(Kind.FIRST_LOAD):
            with tempfile.TemporaryDirectory(dir=setup.cache) as empty:
                figures[measure] = self.first_token(setup, Path(empty))
            os.sync()  # or writing back would fall into the next figure
        return figures


@dataclass
class Twite(Packing):
    program: Path
    name = "twite"

    def command(self, verb: str, setup: Setup, cache: Path, positions: int) -> Command:
        options = ["--threads", setup.threads, "--context", setup.case.context(positions)]
        return words(self.program, verb, setup.file, *options, "--cache-dir", cache)

    def generate(self, setup: Setup, depth: int, prefill: int, decode: int) -> Any:
        command = self.command("bench", setup, setup.cache, depth + prefill + decode)
        command += words("--json", "--depth", depth, "--prefill", prefill, "--decode", decode)
        level = {"TWITE_CPU": setup.case.level} if setup.case.level else {}
        runs = [run(command, level) for _ in range(2 if depth + prefill < LONG else 1)]
        results = [json.loads(text) | {"peak": peak} for text, peak in runs]
        key = f"{'decode' if decode > 1 else 'prefill'}_tokens_per_second"
        return max(results, key=lambda result: result[key])

    def first_token(self, setup: Setup, cache: Path) -> float:
        command = self.command("run", setup, cache, SHORT)
        return milliseconds_to_text([*command, "--raw", "--greedy", "-n", "1", "-p", PROMPT])

    def prepare(self, setup: Setup) -> None:
        self.generate(setup, 0, 1, 1)

    def weight_bytes(self, file: Path) -> int:
        report = json.loads(run([self.program, "inspect", file, "--json"])[0])
        return sum(kind["bytes"] for kind in report["quantization"])


class LiteRtLm(Packing):
    name = "LiteRT-LM"

    def ask(self, setup: Setup, cache: Path, prefill: int, decode: int, runs: int) -> Any:
        command = words(sys.executable, Path(__file__).with_name("peer.py"), setup.file)
        command += words("--threads", setup.threads, "--cache-dir", cache, "--runs", runs)
        command += words("--context", setup.case.context(prefill + decode))
        text, peak = run(command + words("--prefill", prefill, "--decode", decode))
        result = json.loads(text)
        return result | {"peak": peak - result["harness_bytes"]}

    def generate(self, setup: Setup, depth: int, prefill: int, decode: int) -> Any:
        assert depth == 0
        return self.ask(setup, setup.cache, prefill, decode, runs=2)

    def first_token(self, setup: Setup, cache: Path) -> float:
        return float(self.ask(setup, cache, SHORT, 1, runs=1)["first_run_seconds"]) * 1e3


@dataclass
class LlamaCpp(Runtime):
    folder: Path
    name = "llama.cpp"

    @staticmethod
    def runs(case: Case) -> bool:
        return True

    def bench(self, setup: Setup, measures: list[Measure], *options: object) -> Figures:
        """The better of two runs. What fills a deep cache is the first."""
        if not measures:
            return {}
        counts = {
            kind: ",".join(str(each.tokens) for each in measures if each.kind is kind) or 0
            for kind in (Kind.PREFILL, Kind.DECODE)
        }
        runs = 2 if all(each.depth + each.tokens < 2048 for each in measures) else 1
        command = words(self.folder / "llama-bench", "-m", setup.file, "-t", setup.threads)
        command += words("-p", counts[Kind.PREFILL], "-n", counts[Kind.DECODE], "-fa", 1)
        tests = json.loads(run(command + words("-r", runs, "-o", "json", *options))[0])
        speeds = {(test["n_prompt"], test["n_gen"]): max(test["samples_ts"]) for test in tests}
        return {
            each: speeds[(each.tokens, 0) if each.kind is Kind.PREFILL else (0, each.tokens)]
            for each in measures
        }

    def speeds(self, setup: Setup, measures: list[Measure]) -> Figures:
        return self.bench(setup, measures, "-d", measures[0].depth, "--no-warmup")

    def starts(self) -> Iterator[Command]:
        """Repacking the weights makes the prompt faster and the load slower."""
        for packing in ("--repack", "--no-repack"):
            yield [self.folder / "llama-completion", "-no-cnv", "--fit", "off", packing]

    def measure(self, setup: Setup) -> Figures:
        measures = setup.measures(Kind.PREFILL, Kind.DECODE)
        figures = self.speeds(setup, measures) if measures else {}
        options = words("-m", setup.file, "-t", setup.threads, "-c", setup.case.context(SHORT))
        options += words("--no-warmup", "--no-display-prompt", "--temp", 0, "-n", 1, "-p", PROMPT)
        for measure in setup.measures(Kind.FIRST_TOKEN):
            figures[measure] = min(milliseconds_to_text(start + options) for start in self.starts())
        return figures


class Ik(LlamaCpp):
    """Repacking with -rtr is its fastest setting, except for some long prompts."""

    name = "ik_llama.cpp"

    @staticmethod
    def runs(case: Case) -> bool:
        return not case.model.startswith("lfm2")

    def sweep(self, setup: Setup, measures: list[Measure], *options: str) -> Figures:
        """Its llama-bench cannot time a prompt that follows another. This always times both."""
        tokens = {Kind.PREFILL: LONG, Kind.DECODE: 1} | {m.kind: m.tokens for m in measures}
        depth, prefill = measures[0].depth, tokens[Kind.PREFILL]
        command = words(self.folder / "llama-sweep-bench", "-m", setup.file, "-t", setup.threads)
        command += words("-c", depth + prefill, "-ub", prefill, "-fa", 1)
        command += words("-n", tokens[Kind.DECODE], "--sweep-stride", depth // prefill)
        text, _ = run([*command, "--output-format", "jsonl", *options], with_log=True)
        rows = [json.loads(line) for line in text.splitlines() if line.startswith('{"n_kv')]
        row = next(row for row in rows if row["n_kv"] == depth)
        return {m: row["speed_pp" if m.kind is Kind.PREFILL else "speed_tg"] for m in measures}

    def speeds(self, setup: Setup, measures: list[Measure]) -> Figures:
        if measures[0].depth:
            repacked, plain = self.sweep(setup, measures, "-rtr"), self.sweep(setup, measures)
        else:
            long = [each for each in measures if each.kind is Kind.PREFILL and each.tokens > SHORT]
            repacked, plain = self.bench(setup, measures, "-rtr", 1), self.bench(setup, long)
        return {each: max(speed, plain.get(each, 0)) for each, speed in repacked.items()}

    def starts(self) -> Iterator[Command]:
        yield [self.folder / "llama-cli", "--log-disable"]
        yield [self.folder / "llama-cli", "--log-disable", "-rtr"]
