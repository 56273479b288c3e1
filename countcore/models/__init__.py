"""The models that convert points to counts. To add one, write a module and extend `AnyModel`."""

from typing import get_args

from countcore.models import bands, blended, clusters, corners, crowd
from countcore.models.base import Model

AnyModel = (
    blended.BlendedModel
    | crowd.GeometricModel
    | bands.BandModel
    | corners.CornerModel
    | clusters.ClusterModel
)

MODELS_BY_NAME: dict[str, type[Model]] = {
    model_class.model_fields["name"].default: model_class for model_class in get_args(AnyModel)
}


def get_default_model_name(has_detector: bool) -> str:
    """Return the name of BlendedModel if `has_detector`, else that of GeometricModel."""
    return "taught" if has_detector else "crowd"
