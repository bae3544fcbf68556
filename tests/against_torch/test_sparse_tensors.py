"""Sparse tensors, each case as one expression that both libraries evaluate."""

import copy
import pickle

import numpy as np
import pytest
import torch

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cases(text):
    return text.strip().replace("\n", "; ").split("; ")


# `loose` and `hybrid` repeat places and are out of order. `a` and `b` are coalesced.
VALUES = cases("""
loose; loose.coalesce(); hybrid.coalesce(); cube.coalesce(); csr; csc; loose.is_coalesced(); a.is_coalesced()
loose._nnz(); loose._indices(); loose._values(); a.indices(); a.values(); hybrid.sparse_dim(); hybrid.dense_dim()
csr.crow_indices(); csr.col_indices(); csr.values(); csc.ccol_indices(); csc.row_indices(); csc.values(); csr._nnz()
x.sparse_dim(); x.dense_dim(); a.is_sparse; csr.is_sparse; csr.is_sparse_csr; a.numel(); len(a); a.dim(); a.type()
a.get_device(); a.size(1); a.is_floating_point(); a.element_size(); isinstance(a, lib.Tensor); lib.is_tensor(csr)
isinstance(a, lib.sparse.DoubleTensor); isinstance(a, lib.DoubleTensor); isinstance(x, lib.sparse.DoubleTensor)
repr(loose); repr(hybrid); repr(csr); repr(csc.float()); repr(a.requires_grad_()); repr(lib.zeros_like(a))
repr(lib.nn.Parameter(a)); str(a.long()); f"{a}"
x.relu().to_sparse(); x.relu().to_sparse(1); x.relu().to_sparse_csr(); x.relu().to_sparse_csc(); x[0, 0].to_sparse()
x.relu().to_sparse()._indices(); x.t().relu().to_sparse().values(); (x > 0).to_sparse(); x[:0].to_sparse_csr()
batch.relu().to_sparse_csr(1); batch.to_sparse(2); x.to_sparse(layout=lib.sparse_csc); a.to_sparse(); x.to_dense()
loose.to_sparse_csr().values(); loose.to_sparse_csc().row_indices(); csr.to_sparse_coo(); csc.to_sparse_csr()
csc.to_sparse().coalesce().indices(); x.sparse_mask(a); x.sparse_mask(csr); b.sparse_mask(a)
x.sparse_mask(loose.coalesce())
a.float(); a.long(); a.bool(); a.half(); csr.to(lib.float32); a.to("cpu"); a.cpu(); a.clone(); csr.clone(); a.detach()
a.type(lib.float32); a.to(lib.complex128); a.data; lib.zeros_like(a); lib.zeros_like(hybrid)
lib.zeros(2, 3, layout=lib.sparse_coo); lib.empty(2, 3, layout=lib.sparse_csr); lib.sparse_coo_tensor(size=(2, 3))
lib.sparse_coo_tensor([[0, 2], [1, 1]], [1, 2]); lib.sparse_coo_tensor([[1]], [[1.0, 2]], (3, 2), dtype=lib.float64)
lib.sparse_coo_tensor(lib.empty(2, 0), [], (2, 3)); lib.sparse_coo_tensor(np.array([[0], [1]]), np.array([2.0]))
lib.sparse_coo_tensor(lib.empty(0, 2), [1.0, 2], ()); lib.sparse_coo_tensor([[0, 1]], [1, 2], is_coalesced=True)
lib.sparse_csr_tensor([0, 1, 3], [2, 0, 1], [1.0, 2, 3]); lib.sparse_csc_tensor([0, 1, 1], [2], [1.0], (4, 2))
lib.sparse_csr_tensor(csr.crow_indices().int(), csr.col_indices().int(), csr.values(), csr.shape) @ y
lib.sparse.DoubleTensor(loose._indices(), loose._values(), loose.size()); lib.sparse.FloatTensor(2, 3)
lib.sparse.spdiags(x[:3], lib.tensor([0, -1, 2]), (4, 5))
lib.sparse.spdiags(x[:1], lib.tensor([1]), (3, 3), lib.sparse_csr)
a + b; loose + a; (a + b).is_coalesced(); a - b; a.add(loose, alpha=2); x + loose; x - a; x + csr; csr + csr; csr + x
hybrid + hybrid; a + b.float(); a.long() + b.long(); x.add(loose, alpha=-0.5); sum([a, b], a)
a * b; loose * loose; a * x; x * loose; a * x[0]; a * 2; 3 * csr; a * lib.tensor(2.0); csr * csr; csr * x
hybrid * hybrid
a / 2; loose.div(lib.tensor(4.0)); a.long() / 2; (a * 9).div(2, rounding_mode="trunc"); (a * 9) // 2; -loose; a**2
a.pow(3)
loose.abs(); loose.sin(); a.abs().sqrt(); a.abs().log1p(); csr.tanh(); loose.relu(); loose.sign(); a.isnan(); a.square()
a.add_(b); a.sub_(b); a.mul_(b); a.mul_(2); a.div_(2); a.neg_(); a.zero_(); a.t_(); a.transpose_(0, 1); a.copy_(b)
a.abs_()
x.add_(loose); x.sub_(a, alpha=2); x.add_(csr); csr.mul_(2); csr.zero_(); a.add_(a)
lib.add(a, b, out=lib.zeros_like(a))
a.sparse_resize_((6, 7), 2, 0); a.sparse_resize_and_clear_((2, 2, 2), 1, 2); lib.zeros_like(a).resize_as_(b)
a.values().mul_(2).sum() + a.to_dense(); a._values().zero_().sum() + a.to_dense()
a.t(); csr.t(); csc.transpose(0, 1); cube.transpose(0, 2); cube.permute(2, 0, 1); a.T; a.mT; a.unsqueeze(1)
hybrid.unsqueeze(2)
loose[1]; loose[1, 2]; loose[-1]; loose[:, 2]; hybrid[2]; csr[1]; csr[1, 2]; cube.select(1, 1); hybrid.select(1, 0)
loose.narrow_copy(1, 1, 3); hybrid.narrow_copy(1, 1, 2); loose.index_select(0, lib.tensor([3, 1, 1])); list(a)
hybrid.index_select(1, lib.tensor([2, 0])); lib.cat([a, loose]); lib.cat([a, b], 1); lib.cat([hybrid, hybrid], 1)
lib.stack([a, b]); lib.stack([a, b], 2); lib.vstack([a, b]); lib.hstack([a, b]); a.unbind()
loose @ y; csr @ y; csc @ y; y.t() @ loose.t(); x.t() @ csr; loose @ y[:, 0]; csr @ y[:, 0]; lib.mv(a, y[:, 0]); a.mm(y)
a @ b.t(); csr @ csr.t().to_sparse_csr(); lib.sparse.mm(loose, y); lib.sparse.mm(a, loose.t()); lib.spmm(a, y)
a.long() @ (y * 5).long(); a.float() @ y.float(); (a * 1j) @ (y + 2j); a @ y[:, :0]; lib.zeros_like(a) @ y
lib.addmm(x[:, :3], a, y, beta=2, alpha=3); lib.sparse.addmm(x[:, :3], loose, y, beta=0.5); lib.addmm(y[0], csr, y)
lib.addmv(x[:, 0], csr, y[:, 0], beta=2); lib.nn.functional.linear(a, y.t(), y[0]); lib.nn.functional.linear(x, csr)
lib.bmm(cube, batch[:, :, :3].mT); lib.smm(a, y); lib.hspmm(a, y); lib.sspaddmm(a.narrow_copy(1, 0, 3), b, y, beta=2)
[lib.sparse.mm(csr, y, how) for how in ("sum", "mean", "amax", "amin")]
lib.sparse.sampled_addmm(csr, x[:, :3], y.t(), beta=2)
loose.sum(); csr.sum(); lib.sparse.sum(loose); lib.sparse.sum(loose, 0); lib.sparse.sum(cube, (0, 2)); loose.sum(1)
lib.sparse.sum(hybrid, 0); lib.sparse.sum(hybrid, 1); csr.sum(1, keepdim=True); loose.sum(0, keepdim=True); a.any()
loose.norm(); lib.norm(loose, 1); lib.sparse.softmax(loose, 1); lib.sparse.log_softmax(loose, 0)
lib.sparse.softmax(hybrid, 0); lib.sparse.softmax(hybrid, 1); lib.sparse.softmax(cube, 1); a.is_same_size(x)
copy.deepcopy(loose); pickle.loads(pickle.dumps(loose)); pickle.loads(pickle.dumps(csr)); copy.copy(a)
lib.testing.assert_close(a, a.clone()); a.to("meta").shape; bool(x[:1, :1].to_sparse())
""")

GRADIENTS = cases("""
a.to_dense(); loose.to_dense(); hybrid.to_dense(); csr.to_dense(); a.to_dense(masked_grad=False); a.values()
csr.values(); loose.coalesce().values(); x.to_sparse(); x.to_sparse_csr(); x.sparse_mask(a.detach()); a.clone()
a.float()
lib.sparse_coo_tensor(loose.detach()._indices(), y.flatten()[:7], (4, 5)); a.to_sparse_csr()
lib.sparse.mm(lib.sparse_coo_tensor(loose.detach()._indices(), x.flatten()[:7], (4, 5)), y)
lib.sparse_coo_tensor(loose.detach()._indices(), x.flatten()[:7], (4, 5)) @ y
lib.sparse_csr_tensor(csr.detach().crow_indices(), csr.detach().col_indices(), x.flatten()[: csr._nnz()], (4, 5)) @ y
lib.sparse.mm(a, y); lib.sparse.mm(loose, y); lib.sparse.mm(csr, y); lib.sparse.mm(a, b.t()); lib.sparse.mm(a.t(), x)
a @ y; csr @ y; x.t() @ a; lib.mv(a, y[:, 0]); a.detach() @ y; lib.sparse.addmm(x[:, :3], a, y, beta=2, alpha=3)
lib.sparse.mm(csr, y, "mean"); lib.sparse.mm(csr, y, "amax"); lib.sparse.mm(csr, y, "amin")
lib.sparse.sampled_addmm(csr, x[:, :3], y.t(), alpha=2); lib.bmm(cube.detach(), batch[:, :, :3].mT)
a + b; a - b; x + a; a * b; a * x.detach(); a * 2; a / 3; -a; a.t(); a.relu(); a.abs(); a**2
lib.sparse.sum(a); lib.sparse.sum(loose, 0); lib.sparse.sum(hybrid, 1); lib.sparse.sum(cube, (0, 1))
lib.sparse.softmax(a, 1); lib.sparse.log_softmax(a, 0); lib.sparse.softmax(hybrid.coalesce(), 0)
lib.nn.functional.embedding(lib.tensor([[1, 3], [1, 0]]), x, padding_idx=0, sparse=True)
lib.nn.functional.embedding_bag(lib.tensor([[1, 3], [1, 0]]), x, sparse=True)
lib.gather(x, 1, lib.tensor([[0, 0], [4, 1]]), sparse_grad=True)
""")

ERRORS = cases("""
loose.indices(); loose.values(); a + 1; a / x; a.view(20); a.numpy(); a.data_ptr(); a.exp(); a @ x; a @ y.float()
a.crow_indices(); csr.indices(); x.coalesce(); x.indices(); a + b.t(); a.copy_(x); hybrid.t(); a[4]; a.max(); a.tolist()
a.sparse_resize_((2, 2), 2, 0); a.requires_grad_().mul_(2); a.long().mul_(0.5); a.cumsum(0); a.flatten(); a.fill_(1)
lib.sparse_coo_tensor([[0, 1]], [1.0]); lib.sparse_coo_tensor([0, 1], [1.0, 2])
lib.sparse_coo_tensor([[0]], [1.0], (2, 2))
lib.ones(2, 2, layout=lib.sparse_coo); x[0].to_sparse_csr(); a.to_sparse(1); x.sparse_mask(a.t())
""")


def operands(lib):
    random = np.random.default_rng(0)
    shapes = {"x": (4, 5), "y": (5, 3), "batch": (2, 3, 4)}
    names = {name: lib.tensor(random.normal(size=shape)) for name, shape in shapes.items()}

    def listed(indices, shape):
        return lib.sparse_coo_tensor(indices, random.normal(size=(len(indices[0]), *shape[len(indices) :])), shape)

    names["loose"] = listed([[3, 1, 0, 1, 1, 3, 0], [4, 2, 0, 2, 0, 1, 2]], (4, 5))
    names["hybrid"] = listed([[2, 0, 2, 3]], (5, 3))
    names["cube"] = listed([[1, 0, 1, 0, 1], [1, 2, 1, 1, 0], [2, 0, 2, 1, 2]], (2, 3, 3))
    names["a"] = listed([[0, 0, 1, 1, 3, 3], [1, 2, 2, 4, 0, 1]], (4, 5)).coalesce()
    names["b"] = listed([[0, 1, 2, 3], [2, 2, 3, 4]], (4, 5)).coalesce()
    return names | {"csr": names["a"].clone().to_sparse_csr(), "csc": names["b"].clone().to_sparse_csc()}


def evaluate(expression, lib, names):
    return eval(expression, {"lib": lib, "np": np, "copy": copy, "pickle": pickle, **names})


def assert_same(ours, theirs):
    if isinstance(theirs, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, torch.Tensor):
        assert (str(ours.layout), ours.sparse_dim()) == (str(theirs.layout), theirs.sparse_dim())
        found, expected = (each.detach().to_dense().numpy() for each in (ours, theirs))
        np.testing.assert_allclose(found, expected, 1e-6, 1e-12, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("expression", VALUES)
def test_values(expression):
    theirs = evaluate(expression, torch, operands(torch))
    assert_same(evaluate(expression, rl, operands(rl)), theirs)


@pytest.mark.parametrize("expression", GRADIENTS)
def test_gradients(expression):
    def gradients(lib):
        names = {name: each.requires_grad_() for name, each in operands(lib).items()}
        result = evaluate(expression, lib, names).to_dense()
        result.backward(lib.tensor(np.random.default_rng(1).normal(size=result.shape)).to(result.dtype))
        return [each.grad for each in names.values()]

    theirs = gradients(torch)
    assert_same(gradients(rl), theirs)


@pytest.mark.parametrize("expression", ERRORS)
@pytest.mark.parametrize("lib", [torch, rl])
def test_errors(expression, lib):
    with pytest.raises((RuntimeError, TypeError, IndexError)):
        evaluate(expression, lib, operands(lib))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}), ("SGD", {"momentum": 0.9, "dampening": 0.1}), ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("SGD", {"maximize": True}), ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
        ("Adagrad", {"maximize": True}), ("SparseAdam", {}), ("SparseAdam", {"eps": 0.1, "maximize": True}),
    ],
)  # fmt: skip
def test_training_an_embedding(name, options):
    def trained(lib):
        lib.manual_seed(0)
        layer = lib.nn.Embedding(9, 3, padding_idx=2, sparse=True, dtype=lib.float64)
        optimizer = getattr(lib.optim, name)(layer.parameters(), lr=0.1, **options)
        for batch in np.random.default_rng(0).integers(9, size=(6, 2, 4)):
            optimizer.zero_grad()
            for half in batch:
                layer(lib.tensor(half)).sin().sum().backward()
            optimizer.step()
        return layer.weight, layer.weight.grad

    assert_same(trained(rl), trained(torch))
