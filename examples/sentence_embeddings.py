"""all-MiniLM-L6-v2 on three targets, checked against stock PyTorch.

    python examples/sentence_embeddings.py [MODEL_NAME_OR_FOLDER]

Needs torch and transformers, and downloads the model on first use. The IPU and the Ascend chip
are simulated: their values are computed on this machine, and their cycles are estimates.
"""

import sys
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import hwabs
from hwabs.planning import Profile

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TARGETS = ["cpu", "ipu_mk2", "ascend_910b1"]
SENTENCES = [
    "A kernel should agree with its reference.",
    "Will this layer fit in the memory of one tile?",
    "Does each tile have room for this layer?",
    "Soup.",
]


def mean_of_tokens(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def check_three_ops(model: Any, batch: Any) -> None:
    """The model's own table and norm weights through three direct calls."""
    table, norm = model.embeddings.word_embeddings, model.embeddings.LayerNorm
    ids, mask = batch["input_ids"], batch["attention_mask"]

    rows = hwabs.sparse_embedding(table.weight, ids)
    normalised = hwabs.layer_norm(rows, norm.weight, norm.bias, eps=norm.eps)
    pooled = hwabs.pooling(normalised, mask)

    expected = mean_of_tokens(norm(table(ids)), mask)
    torch.testing.assert_close(pooled, expected)
    print(f"sparse_embedding, layer_norm, pooling: {difference(pooled, expected)}\n")


def embed(model: Any, batch: Any, target: str) -> tuple[torch.Tensor, Profile]:
    """The whole model, unchanged. What the target lacks stays with torch."""
    with hwabs.profile() as calls:
        with hwabs.torch.offload(target):
            states = model(**batch).last_hidden_state
        return hwabs.pooling(states, batch["attention_mask"], target=[target, "cpu"]), calls


def difference(result: torch.Tensor, expected: torch.Tensor) -> str:
    return f"at most {(result - expected).abs().max():.1e} from stock torch"


@torch.no_grad()
def compare(model: Any, batch: Any) -> None:
    check_three_ops(model, batch)
    expected = mean_of_tokens(model(**batch).last_hidden_state, batch["attention_mask"])
    for target in TARGETS:
        embed(model, batch, target)  # compiles, so that the profile shows warm times
        embeddings, calls = embed(model, batch, target)
        torch.testing.assert_close(embeddings, expected)
        print(f"{target}: {difference(embeddings, expected)}\n{calls}\n")


def main(name: str = MODEL) -> None:
    batch = AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="pt")
    compare(AutoModel.from_pretrained(name).eval(), batch)


if __name__ == "__main__":
    main(*sys.argv[1:])
