import pytest
from tests.support.commands import run_deadpan
from tools.recipe_reference import list_architecture_schemas, render_recipe_reference

from deadpan import DeadpanError
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.base import TrainingConfig
from deadpan_training.config.loader import list_builtin_recipes, list_variants, load_recipe
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.recipe import CleaningConfig, Recipe
from deadpan_training.config.vision import FusionRecipe, ImageEncoderRecipe
from deadpan_training.modeling.registry import FUSION_ARCHITECTURES, IMAGE_ARCHITECTURES, TEXT_ARCHITECTURES

REGISTRIES = [
    (MemberRecipe, TEXT_ARCHITECTURES),
    (ImageEncoderRecipe, IMAGE_ARCHITECTURES),
    (FusionRecipe, FUSION_ARCHITECTURES),
]


def test_every_recipe_and_variant_loads_and_is_listed():
    listing = run_deadpan("train", "--list").stdout
    for name in list_builtin_recipes():
        assert name in listing
        assert all(load_recipe(f"{name}:{variant}") != load_recipe(name) for variant in list_variants(name))


def test_the_shipped_default_matches_its_recipe():
    config = TrainedModel("default").config
    recipe = load_recipe("labels-only")
    assert (config.members, config.vision.recipe.eye) == (recipe.members, recipe.vision.eye)
    assert config.text.languages == sorted(recipe.supported_languages)


def test_the_shipped_large_is_that_of_release_0_1_0():
    assert TrainedModel("large").digest.startswith("99f423")


@pytest.mark.parametrize(
    ("override", "field"), [("members.0.epochs=0", "epochs"), ("members.9.epochs=1", "members.9"), ("sead=1", "sead")]
)
def test_an_invalid_override_names_its_field(override, field):
    with pytest.raises(DeadpanError, match=field):
        load_recipe("default", [override])


@pytest.mark.parametrize(("union", "registry"), REGISTRIES)
def test_every_architecture_has_a_schema_and_a_registry_entry(union, registry):
    assert list_architecture_schemas(union).keys() == registry.keys()


def test_every_field_has_a_docstring_in_the_reference():
    reference = render_recipe_reference("")
    architectures = [schema for union, _ in REGISTRIES for schema in list_architecture_schemas(union).values()]
    for schema in [Recipe, CleaningConfig, TrainingConfig, *architectures]:
        for name, field in schema.model_fields.items():
            assert field.description, f"{schema.__name__}.{name}"
            assert name == "architecture" or " ".join(field.description.split()) in reference
