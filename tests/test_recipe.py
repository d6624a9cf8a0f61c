from pathlib import Path

import pytest

from sportlens import UsageError
from sportlens.training.recipe import built_in_recipes, load_recipe


def outline(recipe):
    return [
        (s.data, [(t.layers, t.learning_rate, t.epochs) for t in s.steps]) for s in recipe.stages
    ]


def test_the_papers_settings():
    steps = [("head", 0.01, 50), ("all", 0.001, 50)]
    expected = {
        "scratch": [("target", [("all", 0.01, 100)])],
        "scratch-no-aug": [("target", [("all", 0.01, 100)])],
        "one-stage": [("target", steps)],
        "two-stage": [("bridge", steps), ("target", steps)],
    }
    for name, stages in expected.items():
        recipe = load_recipe(name)
        assert outline(recipe) == stages
        assert (recipe.backbone, recipe.batch_size) == (
            "resnet50" + ".tv_in1k" * recipe.pretrained,
            32,
        )
        assert recipe.pretrained == name.endswith("stage")
        assert recipe.augmentation.copies_only == (name == "scratch-no-aug")
        optimizers = {(t.optimizer, t.momentum, t.patience) for s in recipe.stages for t in s.steps}
        assert optimizers == {("sgd", 0.9, 10)}


def test_help_names_every_recipe(run):
    text = "".join(run("train", "--help").out.split())
    assert all(load_recipe(name).name in text for name in built_in_recipes())


def test_epochs_is_a_cap():
    recipe = load_recipe("two-stage")
    assert recipe.with_options(epochs=500) == recipe
    assert {t.epochs for s in recipe.with_options(epochs=2).stages for t in s.steps} == {2}


def test_weight_clips_the_steps_of_its_own_stages_that_set_no_limit():
    def limits(name, balance):
        stages = load_recipe(name).with_options(balance=balance).stages
        return [[step.most_gradient for step in stage.steps] for stage in stages]

    assert limits("two-stage", "weight") == [[None, None], [5, 5]]
    assert limits("two-stage", "log-weight") == [[None, None], [None, None]]
    Path("mine.toml").write_text(STAGE.replace("epochs", "most_gradient = 50, epochs"))
    assert limits("mine.toml", "weight") == [[50]]


STAGE = (
    '[[stages]]\ndata = "target"\nsteps = [{ layers = "all", learning_rate = 1e-2, epochs = 2 }]'
)


def test_a_file_as_notepad_saves_it():
    Path("mine.toml").write_bytes(STAGE.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = load_recipe("mine.toml")
    assert (recipe.name, outline(recipe)) == ("mine", [("target", [("all", 0.01, 2)])])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STAGE.replace("epochs", "epoch"), r"stages\.0\.steps\.0\.epoch: no such key"),
        (STAGE.replace("1e-2", "-1"), "learning_rate: .*greater than 0"),
        (STAGE.replace("target", "bridge"), "the last stage"),
        ("balance = 'smote'", "balance: .*log-weight"),
        ("pretrained = false", "needs stages"),
        ("balance = none", "not valid TOML.*line 1"),
    ],
)
def test_mistakes_name_the_file_and_the_key(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(UsageError, match=f"mine.toml: .*{message}"):
        load_recipe("mine.toml")


def test_the_balance_option_leaves_a_bridge_alone():
    Path("mine.toml").write_text(f"balance = 'none'\n{STAGE.replace('target', 'bridge')}\n{STAGE}")
    recipe = load_recipe("mine.toml").with_options(balance="weight")
    assert (recipe.stages[0].balance, recipe.balance) == ("none", "weight")
