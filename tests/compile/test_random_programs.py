import pytest
from random_programs import check


@pytest.mark.parametrize("seed", range(120))
def test_compiled_equals_eager(seed):
    check(seed)
