"""Decodes with a seeded GPT-2 on an NVIDIA GPU, beside compiled PyTorch. See docs/gpu.md."""

import argparse
import copy
import statistics
from pathlib import Path
from typing import Any

import pippin
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from bench.decode import CONTEXT, Step, convert, decode, pippin_step, torch_step
from bench.gpu import captured, model_path
from bench.networks.decoder import CachedGpt2
from bench.settings import ROOT


def graph_step(model: Any, context: int) -> Step:
    """PyTorch at its fastest: one compiled step over a cache of fixed size, as a CUDA graph."""
    body, heads = model.transformer, model.config.n_head
    shape = (1, heads, context, model.config.n_embd // heads)
    caches = [[body.wte.weight.new_zeros(shape) for _ in range(2)] for _ in body.h]

    @torch.compile(options={"freezing": True})
    def likeliest(token: Tensor, position: Tensor) -> Tensor:
        x = (body.wte(token) + body.wpe(position))[None]
        mask = torch.arange(context, device=x.device)[None] <= position
        for block, (keys, values) in zip(body.h, caches, strict=True):
            query, key, value = block.attn.c_attn(block.ln_1(x)).reshape(3, 1, heads, 1, -1)
            keys.index_copy_(2, position, key)
            values.index_copy_(2, position, value)
            seen = functional.scaled_dot_product_attention(query, keys, values, mask)
            x = x + block.attn.c_proj(seen.reshape(1, 1, -1))
            x = x + block.mlp(block.ln_2(x))
        return torch.argmax(model.lm_head(body.ln_f(x)))

    given = torch.zeros(2, dtype=torch.int64, device="cuda")
    graph, result = captured(lambda: likeliest(given[:1], given[1:]))

    def step(tokens: list[int], total: int) -> int:
        for position, token in enumerate(tokens, total - len(tokens)):
            given.copy_(torch.tensor([token, position]))
            graph.replay()  # type: ignore[no-untyped-call]
        return int(result)

    # The graph replays on the compiled function's weights.
    step.compiled = likeliest  # type: ignore[attr-defined]
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=50)
    parser.add_argument("--folder", type=Path, default=ROOT / "out/bench", help="keeps the model")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    # With the default, small weights, an untrained model only repeats its last token.
    config = transformers.GPT2Config(initializer_range=0.05)
    original = transformers.GPT2LMHeadModel(config).half().float().eval()
    path = model_path(arguments.folder, "gpt2")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        convert(CachedGpt2(original, CONTEXT), path)
    model = pippin.load(path, compute_units="gpu")
    halves = copy.deepcopy(original).half().cuda()

    print("| prompt | engine | ms a token | tokens as in float32 |\n|---|---|---|---|")
    for length in (8, 900):
        prompt = torch.randint(config.vocab_size, (length,)).tolist()
        expected = decode(torch_step(original), prompt, arguments.tokens)[0]
        context = 1 << (length + arguments.tokens).bit_length()
        for name, step in (
            ("pippin", pippin_step(model)),
            ("PyTorch", graph_step(halves, context)),
        ):
            tokens, seconds = decode(step, prompt, arguments.tokens)
            same = sum(ours == theirs for ours, theirs in zip(tokens, expected, strict=True))
            milliseconds = statistics.median(seconds[1:]) * 1e3
            print(
                f"| {length} | {name} | {milliseconds:.3f} | {same} of {len(tokens)} |", flush=True
            )


if __name__ == "__main__":
    main()
