import pytest
from pydantic import Field

from countcore.frozen_model import FrozenModel


class Example(FrozenModel):
    row_count: int = Field(default=0, alias="rows")


def test_replace_returns_a_changed_copy():
    original = Example()
    assert (original.replace(row_count=3).row_count, original.row_count) == (3, 0)


@pytest.mark.parametrize("name", ["row_cuont", "rows"])
def test_replace_rejects_a_name_that_is_not_a_field(name):
    with pytest.raises(TypeError, match=f"Example has no field '{name}'"):
        Example().replace(**{name: 3})
