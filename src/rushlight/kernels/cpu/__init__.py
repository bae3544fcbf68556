"""The CPU's kernels. Work is cut so that results have the same bits at any thread count."""
