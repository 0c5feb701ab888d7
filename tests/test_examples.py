import pytest

from examples import mamba2


def test_mamba2(capsys):
    mamba2.main()
    assert capsys.readouterr().out.count("relative error") == 3


def test_sentence_embeddings_on_a_small_model_of_the_same_architecture(capsys):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from examples import sentence_embeddings

    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 99}
    model = transformers.BertModel(transformers.BertConfig(**sizes)).eval()
    mask = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]])
    batch = {"input_ids": torch.randint(1, 99, (2, 4)) * mask, "attention_mask": mask}
    sentence_embeddings.compare(model, batch)
    printed = capsys.readouterr().out
    assert all(f"{target}: at most" in printed for target in sentence_embeddings.TARGETS)
