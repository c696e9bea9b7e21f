"""What is measured, each figure's target, and the best that a machine's limits allow for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from oracles import smollm

SHORT, LONG, DEEP = 32, 512, 4096
DEFAULT_CONTEXT = 4096  # what a default export gives LiteRT-LM


class Kind(Enum):
    PREFILL = "Prefill"
    DECODE = "Decode"
    PEAK_MEMORY = "Peak memory, MiB"  # while decoding
    FIRST_TOKEN = "Start to first token, ms"
    FIRST_LOAD = "The same on a first load, ms"


@dataclass(frozen=True)
class Measure:
    kind: Kind
    target: float | None  # how many times better than the best peer
    tokens: int = SHORT
    depth: int = 0  # positions that are filled before

    @property
    def is_speed(self) -> bool:
        return self.kind in (Kind.PREFILL, Kind.DECODE)

    @property
    def title(self) -> str:
        if not self.is_speed:
            return str(self.kind.value)
        count = f" {self.tokens:,}" if self.kind is Kind.PREFILL else ""
        depth = f" after {self.depth:,}" if self.depth else ""
        return f"{self.kind.value}{count}{depth}, tokens/s"


Figures = dict[Measure, float]


@dataclass(frozen=True)
class Case:
    """One file, which twite and its peers run in turns."""

    group: str
    model: str
    measures: tuple[Measure, ...]
    threads: int | None = None  # if not the run's
    level: str | None = None  # for TWITE_CPU; the peers must be built for it
    rounds: int | None = None  # at most

    @property
    def name(self) -> str:
        return f"{self.group}/{self.model}"

    @property
    def is_gguf(self) -> bool:
        return self.model not in smollm.EXPORTS

    def context(self, positions: int) -> int:
        """For twite and LiteRT-LM alike. The GGUF peers cut theirs to fit by themselves."""
        if self.is_gguf or self.model.endswith("composites"):
            return positions // 128 * 128 + 128
        return DEFAULT_CONTEXT

    def file(self, quantizer: Path | None) -> Path:
        if not self.is_gguf:
            return smollm.export(self.model)
        if self.group != "shape":
            return smollm.gguf(self.model, quantizer)
        maker: smollm.Command = [Path(__file__).with_name("shapes.py"), *self.model.rsplit("-", 1)]
        made = smollm.folder(
            self.model, lambda out: smollm.python("gguf", *maker, out / "model.gguf")
        )
        return made / "model.gguf"


def speeds(model: str, prefill: float, decode: float, depth: int = 0) -> tuple[Measure, ...]:
    """A reply is long enough to time, and no longer."""
    reply = 128 if model.startswith("135M") else 24
    prefills = (Measure(Kind.PREFILL, prefill, tokens) for tokens in (SHORT, LONG))
    return (*prefills, Measure(Kind.DECODE, decode, reply, depth))


def table() -> Iterator[Case]:
    exports = ["135M-int8", "1.7B-int8", "1.7B-int4b32"]
    ggufs = [f"{size}-{kind}" for size in ("135M", "1.7B") for kind in ("Q8_0", "Q4_0", "Q4_K_M")]
    for model in exports:
        *prefills, decode = speeds(model, 3, 3, LONG)
        memory = Measure(Kind.PEAK_MEMORY, None, decode.tokens, decode.depth)
        yield Case("litert", model, (*prefills, decode, memory))
    for model, targets in {"135M-int8": (2.5, 1.8), "1.7B-int8": (1.6, 1.3)}.items():
        yield Case("litert-best", f"{model}-composites", speeds(model, *targets, LONG))
    for model in ggufs:
        yield Case("gguf", model, speeds(model, 2, 1.5))
    for model in ggufs:
        deep = (Measure(Kind.PREFILL, 2, LONG, DEEP), Measure(Kind.DECODE, 2, 32, DEEP))
        yield Case("deep", model, deep)
    for model in exports:
        yield Case("start", model, (Measure(Kind.FIRST_TOKEN, 3), Measure(Kind.FIRST_LOAD, 1)))
    for model in ggufs:
        yield Case("start", model, (Measure(Kind.FIRST_TOKEN, 2),))


def wider() -> Iterator[Case]:
    """Inputs that nothing was tuned to, on which no peer may be faster."""
    shapes = ["gemma3-270m", "gemma3-1b", "qwen3-0.6b", "lfm2-350m", "qwen3.5-0.8b", "llama3.2-1b"]
    for model in [*(f"{shape}-Q4_0" for shape in shapes), "qwen3-0.6b-Q2_K"]:
        yield Case("shape", model, speeds(model, 1, 1))
    lengths = tuple(Measure(Kind.PREFILL, 1, tokens) for tokens in (1, 7, 100, 1000))
    yield Case("lengths", "135M-Q4_0", lengths)
    yield Case("long", "135M-Q4_0", (Measure(Kind.PREFILL, 1, 8000),), rounds=1)
    yield Case("float", "135M-BF16", speeds("135M", 1, 1))
    for model in ("135M-Q8_0", "135M-Q4_0", "135M-Q4_K_M"):
        yield Case("one-thread", model, speeds(model, 1, 1), threads=1)
        yield Case("avx2", model, speeds(model, 1, 1), level="avx2")


# Limits


@dataclass(frozen=True)
class Llama:
    """The sizes of a model, from its config.json."""

    layers: int
    hidden: int
    feed_forward: int
    kv_width: int
    vocabulary: int = 49152

    @property
    def body(self) -> int:
        """The weights of the layers."""
        row = 2 * self.hidden + 2 * self.kv_width + 3 * self.feed_forward
        return self.layers * self.hidden * row


SIZES = {"135M": Llama(30, 576, 1536, 192), "1.7B": Llama(24, 2048, 8192, 2048)}
EXPORT_BITS = {"int8": 8, "int4b32": 4 + 16 / 32}


def demands(case: Case, measure: Measure, gguf_bytes: int) -> dict[str, float] | None:
    """The least that a token takes, and the share of the multiply-adds that counts as all."""
    size, kind, *_ = case.model.split("-")
    if size not in SIZES or kind == "BF16" or case.threads or case.level or not measure.is_speed:
        return None
    model = SIZES[size]
    weights = model.body + model.vocabulary * model.hidden
    weight_bytes = gguf_bytes if case.is_gguf else weights * EXPORT_BITS[kind] / 8
    f16_cache_bytes = (measure.depth + measure.tokens / 2) * model.layers * model.kv_width * 4
    rows = measure.tokens if measure.kind is Kind.PREFILL else 1
    return {
        "bytes": (weight_bytes + f16_cache_bytes) / rows,
        "multiply_adds" if kind in ("int8", "Q8_0") else "narrow_multiply_adds": model.body,
        "enough": 0.8 if kind == "int8" else 0.65,
    }
