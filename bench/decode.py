"""Decodes with GPT-2, whose KV cache is Core ML state, beside PyTorch on the same threads."""

import argparse
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import coremltools as ct
import coremltools.optimize.coreml as optimize
import numpy as np
import pippin
import torch
import transformers

from bench.networks.decoder import CachedGpt2
from bench.settings import add_common_arguments

REPOSITORY = "openai-community/gpt2"
CONTEXT = 1024
PROMPT = "The orchard was quiet that morning, and"
QUANTIZERS: dict[str, dict[str, object]] = {
    "int8": {"dtype": "int8"},
    "int4": {"dtype": "int4", "granularity": "per_block", "block_size": 32},
}

Step = Callable[[list[int], int], int]
"""Takes the new tokens and the count of all so far, and gives the likeliest next one."""


def convert(module: CachedGpt2, path: Path) -> None:
    traced = torch.jit.trace(  # type: ignore[no-untyped-call]
        module.requires_grad_(False).eval(),
        (torch.zeros(1, 2, dtype=torch.int32), torch.zeros(1, 1, 2, 5)),
        check_trace=False,
    )
    new, seen = (ct.RangeDim(1, module.keys.shape[3]) for _ in range(2))
    cache = ct.TensorType(shape=module.keys.shape, dtype=np.float16)
    ct.convert(
        traced,
        inputs=[
            ct.TensorType("tokens", (1, new), np.int32),
            ct.TensorType("mask", (1, 1, new, seen), np.float16),
        ],
        outputs=[ct.TensorType("logits", dtype=np.float32)],
        states=[ct.StateType(cache, name) for name in ("keys", "values")],
        minimum_deployment_target=ct.target.iOS18,
        skip_model_load=True,
    ).save(str(path))


def pippin_step(model: pippin.Model) -> Step:
    session, state = model.session(), model.make_state()

    def step(tokens: list[int], total: int) -> int:
        mask = np.triu(np.full((len(tokens), total), -np.inf, np.float16), total - len(tokens) + 1)
        inputs = {"tokens": np.array([tokens], np.int32), "mask": mask[None, None]}
        return int(session.predict(inputs, state=state)["logits"].argmax())

    return step


def torch_step(model: torch.nn.Module) -> Step:
    cache = None

    @torch.inference_mode()
    def step(tokens: list[int], _total: int) -> int:
        nonlocal cache
        result = model(torch.tensor([tokens]), past_key_values=cache)
        cache = result.past_key_values
        return int(result.logits[0, -1].argmax())

    return step


def decode(step: Step, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
    """The greedy tokens, and the seconds that each took."""
    tokens: list[int] = []
    seconds = []
    while len(tokens) < count:
        start = perf_counter()
        tokens.append(step(tokens[-1:] or prompt, len(prompt) + len(tokens)))
        seconds.append(perf_counter() - start)
    return tokens, seconds


def memory_bandwidth() -> float:
    """Bytes a second at which PyTorch's threads sum an array far larger than any cache."""
    array = torch.ones(100_000_000)
    return array.nbytes / min(timeit.repeat(array.sum, number=1, repeat=10))


def compare_weights(path: Path, prompt: list[int], count: int, threads: int) -> None:
    """Sets the rate at which each form of the weights is read beside the memory's limit."""
    limit = memory_bandwidth()
    for name in ("float16", *QUANTIZERS):
        own = path if name == "float16" else path.with_stem(f"{path.stem}-{name}")
        if not own.exists():
            config = optimize.OpLinearQuantizerConfig(**QUANTIZERS[name])
            source = ct.models.MLModel(str(path), skip_model_load=True)
            optimize.linear_quantize_weights(source, optimize.OptimizationConfig(config)).save(
                str(own)
            )
        model = pippin.load(own, compute_units="cpu", threads=threads)
        seconds = statistics.median(decode(pippin_step(model), prompt, count)[1][2:])
        read = sum(step.weight_bytes for step in model.plan().steps if "product" in step.kernel)
        print(
            f"{name:8} {seconds * 1e3:.1f} ms and {read / 1e6:.0f} MB a token: "
            f"{read / seconds / limit:.0%} of {limit / 1e9:.0f} GB/s"
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark decode", description=__doc__)
    parser.add_argument("--tokens", type=int, default=50)
    add_common_arguments(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    original = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY)
    prompt = transformers.AutoTokenizer.from_pretrained(REPOSITORY).encode(PROMPT)
    path = arguments.folder / "gpt2.mlpackage"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        convert(CachedGpt2(original, CONTEXT), path)

    model = pippin.load(path, compute_units="cpu", threads=arguments.threads)
    results = []
    for name, step in (("pippin", pippin_step(model)), ("pytorch", torch_step(original))):
        tokens, seconds = decode(step, prompt, arguments.tokens)
        results.append(tokens)
        print(
            f"{name:8} prompt {seconds[0] * 1e3:7.1f} ms, first step {seconds[1] * 1e3:7.1f} ms, "
            f"then a median of {statistics.median(seconds[2:]) * 1e3:.1f} ms "
            f"and at most {max(seconds[2:]) * 1e3:.1f} ms a token"
        )
    same = sum(ours == theirs for ours, theirs in zip(*results, strict=True))
    print(f"{same} of {arguments.tokens} tokens are PyTorch's")
    compare_weights(path, prompt, arguments.tokens, arguments.threads)
    return 0 if same == arguments.tokens else 1


if __name__ == "__main__":
    sys.exit(main())
