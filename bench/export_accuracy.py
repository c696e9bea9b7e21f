"""KL divergence from the f32 model of each SmolLM2 export, in LiteRT and in twite.

Usage: tests/oracles/python export bench/export_accuracy.py build/twite
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from accuracy import PROSE
from oracles import litert, pytorch, smollm
from oracles.measures import mean_divergence
from runtimes import run, words

EXPORTS = {"135M": ["int8"], "1.7B": ["int8", "int4b32"]}
TOKENS = 2000


def twite_logits(program: Path, model: Path, tokens: list[int]) -> Any:
    with tempfile.TemporaryDirectory() as work:
        ids, saved = Path(work) / "ids", Path(work) / "logits.npy"
        ids.write_text(",".join(map(str, tokens)))
        run(words(program, "score", model, "--tokens", ids, "--logits", saved, "--backend", "cpu"))
        return np.load(saved)


def main(program: Path) -> None:
    print("| Export | KL, LiteRT | KL, twite |\n| --- | ---: | ---: |")
    for size, kinds in EXPORTS.items():
        folder = smollm.checkpoint(size)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        tokens = tokenizer.encode(PROSE.read_text())[:TOKENS]
        exact = pytorch.load_checkpoint(folder)(torch.tensor([tokens])).logits[0].numpy()
        for name in (f"{size}-{kind}" for kind in kinds):
            file = smollm.export(name)
            theirs = mean_divergence(litert.decode_logits(file, tokens), exact)
            ours = mean_divergence(twite_logits(program, file, tokens), exact)
            print(f"| {name} | {theirs:.4f} | {ours:.4f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
