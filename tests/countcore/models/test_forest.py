import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from countcore.models.forest import Forest


@pytest.mark.parametrize("sample_count", [5, 700])
def test_serialised_forest_matches_scikit_learn_predictions(sample_count, monkeypatch):
    regressors = []
    original_fit = ExtraTreesRegressor.fit

    def fit_and_record(*args):
        regressors.append(original_fit(*args))
        return regressors[0]

    monkeypatch.setattr(ExtraTreesRegressor, "fit", fit_and_record)
    rng = np.random.default_rng(sample_count)
    training_features, test_features = rng.normal(size=(2, 6, sample_count)).astype(np.float32)
    targets = np.abs(training_features[:2].T) * (0.01, 1)
    fitted = Forest.fit_trees(training_features, targets, np.ones(sample_count))
    deserialised = Forest.model_validate_json(fitted.model_dump_json())
    expected = regressors[0].predict(test_features.T) * targets.std(0) * (1, 2)
    assert pytest.approx(expected, rel=1e-4) == deserialised.predict_targets(test_features).T


def test_out_of_range_feature_index_is_rejected():
    forest = Forest(depth=1, features=bytes([9]), thresholds=bytes(4), leaves=bytes(16))
    with pytest.raises(ValueError, match="damaged"):
        forest.predict_targets(np.zeros((3, 1), np.float32))
