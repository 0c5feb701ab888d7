import pytest

import hwabs
from tests.tiny import backend

pytestmark = pytest.mark.usefixtures("fresh_registry")

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
tensors = pytest.importorskip("tests.frameworks.tensors")

IDS = torch.tensor([[1, 0, 4], [0, 0, 0], [2, 2, 3]])
TABLE = torch.randn(5, 8, generator=torch.Generator().manual_seed(0))
X = TABLE[IDS] + torch.arange(8)


def offloaded(function, target="cpu"):
    """The profile of a function whose offloaded result equals stock torch's."""
    with torch.no_grad():
        expected = function()
        with hwabs.profile() as calls, hwabs.torch.offload(target):
            result = function()
    torch.testing.assert_close(result, expected)
    return calls


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("layer_norm", lambda: nn.LayerNorm(8)(X)),
        ("layer_norm", lambda: nn.LayerNorm(8, eps=0.5, bias=False)(X.transpose(0, 1))),
        ("layer_norm", lambda: F.layer_norm(X, (3, 8), X[0], X[1])),
        ("layer_norm", lambda: torch.layer_norm(X.bfloat16(), [8], TABLE[0], TABLE[1])),
        ("sparse_embedding", lambda: F.embedding(IDS.int(), TABLE, padding_idx=1)),
        ("sparse_embedding", lambda: torch.embedding(TABLE, IDS[0, 0])),
        ("embedding_pooling", lambda: F.embedding_bag(IDS, TABLE)),
        ("embedding_pooling", lambda: F.embedding_bag(IDS, TABLE, padding_idx=0)),
        ("embedding_pooling", lambda: F.embedding_bag(IDS, TABLE, mode="sum", padding_idx=-5)),
    ],
)
def test_what_is_offloaded(op, function):
    assert [(call.op, call.target.name, call.reason) for call in offloaded(function)] == [
        (op, "cpu", None)
    ]


@pytest.mark.parametrize(
    ("reason", "function"),
    [
        ("padding_idx is 2", lambda: F.embedding_bag(IDS, TABLE, padding_idx=2)),
        ("mode is 'max'", lambda: F.embedding_bag(IDS, TABLE, mode="max")),
        ("padded matrix", lambda: F.embedding_bag(IDS[0], TABLE, torch.tensor([0, 1]))),
        ("weights", lambda: F.embedding_bag(IDS, TABLE, mode="sum", per_sample_weights=IDS * 1.0)),
        ("max_norm", lambda: F.embedding(IDS, TABLE.clone(), max_norm=1.0)),
        ("table must be", lambda: F.embedding(IDS, TABLE.int())),
        ("transform", lambda: torch.vmap(nn.LayerNorm(8))(X)),
        ("transform", lambda: torch.func.grad(lambda w: (F.embedding(IDS, TABLE) * w).sum())(X)),
        ("more results", lambda: torch.native_layer_norm(X, (8,), None, None, 1e-5)),
        ("table must be", lambda: F.embedding(IDS, TABLE.to(torch.float8_e4m3fn)).float()),
    ],
)
def test_what_stays_with_torch(reason, function):
    (call,) = offloaded(function)
    assert call.target is None
    assert reason in call.reason
    with pytest.raises(hwabs.HwabsError, match=reason), torch.no_grad():  # noqa: SIM117
        with hwabs.torch.offload("cpu", strict=True):
            function()


def test_gradients_still_flow():
    layer = nn.LayerNorm(8)
    with hwabs.profile() as calls, hwabs.torch.offload("cpu"):
        layer(X).sum().backward()
    assert layer.bias.grad.tolist() == [9] * 8
    assert "gradients" in calls[0].reason


@pytest.mark.parametrize("bad", [-1, 5])
def test_bad_ids_raise_as_in_torch(bad):
    with hwabs.torch.offload("cpu"), pytest.raises(IndexError):
        F.embedding(torch.tensor([bad]), TABLE)


def test_a_list_of_targets_and_an_op_that_all_lack():
    def model():
        return F.layer_norm(F.embedding(IDS, TABLE), (8,))

    assert [c.target.name for c in offloaded(model, ["ipu_mk2", "cpu"])] == ["cpu", "ipu_mk2"]
    lookup, norm = offloaded(model, "ipu_mk2")
    assert "sparse_embedding" in lookup.reason
    assert norm.plan.fits


def test_a_call_that_does_not_fit_keeps_its_plan():
    small = hwabs.get_target("ipu_mk2", ub_size=64)
    (call,) = offloaded(lambda: F.layer_norm(X, (8,)), small)
    assert (call.target, call.plan.fits) == (None, False)
    with hwabs.torch.offload(small, strict=True), pytest.raises(hwabs.CapacityError):
        F.layer_norm(X, (8,))


def test_a_kernels_error_is_not_swallowed():
    def fail(*arrays, **others):
        raise hwabs.UnsupportedError("from the kernel")

    backend("acme", hwabs.Kernel("layer_norm", fail))
    with hwabs.torch.offload("acme"), pytest.raises(hwabs.UnsupportedError, match="the kernel"):
        F.layer_norm(X, (8,))


def test_the_fused_transformer_layer_is_offloaded():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    assert [call.target.name for call in offloaded(lambda: layer(X), "ipu_mk2")] == ["ipu_mk2"] * 2


def test_a_compiled_model_is_offloaded():
    model = torch.compile(nn.Sequential(nn.Embedding(5, 8), nn.LayerNorm(8)), backend="eager")
    assert [call.target.name for call in offloaded(lambda: model(IDS))] == ["cpu"] * 2


def test_an_exported_model_is_offloaded():
    model = torch.export.export(nn.Sequential(nn.Embedding(5, 8), nn.LayerNorm(8)), (IDS,)).module()
    assert [call.target.name for call in offloaded(lambda: model(IDS))] == ["cpu"] * 2


def test_a_compiled_transformer_layer_is_listed():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    compiled = torch.compile(layer, backend="eager")
    assert "fused transformer layer" in offloaded(lambda: compiled(X))[0].reason


def test_a_result_over_several_axes_is_no_view():
    with torch.no_grad(), hwabs.torch.offload("cpu", strict=True):
        y = F.layer_norm(X, (3, 8))
    y.detach_().mul_(torch.ones(8, requires_grad=True))
    assert y.requires_grad


def test_a_trace_does_not_freeze_the_result():
    with hwabs.torch.offload("cpu"):
        traced = make_fx(lambda x: F.layer_norm(x, (8,)))(X)
    torch.testing.assert_close(traced(-X), F.layer_norm(-X, (8,)))
    with pytest.raises(hwabs.ArgumentError, match="would freeze"):
        make_fx(lambda x: hwabs.layer_norm(x))(X)


def outcome(function):
    try:
        result = function()
    except Exception as error:
        return type(error), str(error)
    return type(result), result.dtype, result.layout


# torch itself reads past the end of a storage that is short, or freed under a view.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", sorted(set(tensors.UNREADABLE) - {"short", "short-view", "freed-view"})
)
def test_a_tensor_that_cannot_be_read_is_left_to_torch(kind):
    words, tensor = tensors.unreadable(kind)
    for function in (lambda: F.layer_norm(tensor, (4,)), lambda: F.embedding(IDS[2] - 2, tensor)):
        expected = outcome(function)
        with hwabs.profile(), hwabs.torch.offload("cpu"):
            assert outcome(function) == expected
        with hwabs.torch.offload("cpu", strict=True), pytest.raises(hwabs.HwabsError, match=words):
            function()


def test_a_short_storage_is_not_offloaded():
    with hwabs.torch.offload("cpu", strict=True), pytest.raises(hwabs.ArgumentError, match="bytes"):
        F.layer_norm(tensors.with_storage_of(44), (4,))


def test_functionalized_and_negated_tensors_give_torchs_values():
    offloaded(lambda: torch.func.functionalize(lambda a: F.layer_norm(a + 1, (8,)))(X))
    assert offloaded(lambda: F.layer_norm(tensors.negated(X), (8,)))[0].target.name == "cpu"


@pytest.mark.parametrize("target", ["cpu", "ipu_mk2"])  # which has no sparse_embedding
def test_tensors_can_still_be_resized(target):
    ids, table = IDS.clone(), TABLE.clone()
    with hwabs.torch.offload(target):
        F.embedding(ids, table)
    for tensor in (ids, table):
        assert tensor.resize_(1000).fill_(1).sum() == 1000
