import json

import pytest

from countcore.errors import InputError
from tasks.config.user_files import load_weights


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 3, "new": 1}, "format 3: upgrade"),
        ({"model": {"name": "bands", "people_per_point": [1]}}, "one entry for each band"),
        ({"model": {"name": "crowd", "scale": -1}}, "model.crowd.scale"),
        ({"views": ["AAAA"]}, "damaged"),
    ],
)
def test_invalid_weights_are_rejected(weights_file, tmp_path, overrides, message):
    content = json.loads(weights_file.read_text()) | overrides
    (tmp_path / "w.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_weights(tmp_path / "w.json")
