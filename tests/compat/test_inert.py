"""The names that libraries only import, and what a program is told about the rest."""

import subprocess
import sys

from processes import run


def test_inert_names_import_and_refuse_to_run():
    output = run("""
        assert not hasattr(rl, "fx")
        rl.compat.install()
        import torch
        from torch.nn.attention.flex_attention import BlockMask
        from torch._dynamo import allow_in_graph

        import torch._inductor.config
        from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

        torch._dynamo.config.cache_size_limit = torch._inductor.config.fx_graph_cache = 1
        assert torch._C._nn._parse_to("cpu", torch.half, True) == (torch.device("cpu"), torch.half, True, None)

        class Traced(torch.fx.GraphModule): ...

        assert torch.fx.wrap(len) is allow_in_graph(len) is len
        assert not isinstance(1, BlockMask | torch.SymInt) and not hasattr(torch.fx, "other")
        assert {torch.ops.aten.add.Tensor: 1}[torch.ops.aten.add.Tensor]
        for call in (Traced, torch.SymInt, torch.ops.aten.add.Tensor, default_hooks.fp16_compress_hook):
            try:
                call()
            except NotImplementedError as error:
                print(str(error).partition(":")[0])
    """)
    names = (
        "fx.GraphModule",
        "SymInt",
        "ops.aten.add.Tensor",
        "distributed.algorithms.ddp_comm_hooks.default_hooks.fp16_compress_hook",
    )
    assert output.splitlines() == [f"rushlight lacks torch.{name}" for name in names]


def test_an_uncaught_error_points_to_the_differences():
    for code in (
        "import torch.ao",
        "import torch; torch.nested",
        "import torch; torch.ones(1).to_mkldnn()",
        "import torch; torch.Tensor._make_wrapper_subclass",
    ):
        errors = subprocess.run([sys.executable, "-m", "rushlight", "-c", code], capture_output=True, text=True).stderr
        assert "rushlight lacks" in errors and "docs/differences.md" in errors
