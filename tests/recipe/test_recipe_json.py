import json

import pytest

from wap.core.errors import UsageError
from wap.recipe import Recipe

EVERY = [
    {"op": "rename", "column": "qty", "to": "quantity"},
    {"op": "cast", "column": "quantity", "type": "bigint", "without": [" oz"]},
    {"op": "swap", "column": "low", "other": "high"},
    {"op": "normalise", "column": "city", "trim": True, "spellings": {"leeds": "Leeds"}},
    {"op": "rescale", "column": "amount", "divide": 1000.0},
    {"op": "deduplicate"},
    {"op": "quarantine", "where": "amount > 9"},
    {"op": "impute", "column": "amount"},
]


def test_a_recipe_comes_back_from_its_json_and_reads_as_words():
    recipe = Recipe.from_json(EVERY)
    assert recipe.to_json() == EVERY
    assert {recipe, Recipe.from_json(json.loads(json.dumps(recipe.to_json())))} == {recipe}
    assert str(recipe).split(", then ") == [
        "rename qty to quantity",
        "read quantity as a bigint, without [' oz']",
        "swap low and high",
        "trim city and respell 1 value of city",
        "divide amount by 1,000",
        "keep one of equal rows",
        "quarantine the rows where amount > 9",
        "fill in the nulls of amount",
    ]
    assert (bool(recipe), bool(Recipe())) == (True, False)


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"op": "swap"}, "a list of operations"),
        (["deduplicate"], 'Operation 1 of the recipe needs an "op"'),
        ([{"op": "deduplicate"}, {"op": "normalize"}], "Operation 2 .* Did you mean normalise"),
        ([{"op": "swap", "column": "a"}], r"\(swap, other\): Field required"),
        ([{"op": "impute", "column": "a", "value": 1}], "not among the keys, which are column"),
        ([{"op": "rescale", "column": "a", "divide": 0}], "must not be zero"),
        ([{"op": "rescale", "column": "a", "divide": 1e300}], "at most 18 digits"),
        ([{"op": "cast", "column": "a", "type": "money"}], "not a type"),
        ([{"op": "quarantine"}], "give either"),
        ([{"op": "quarantine", "where": "a IN (SELECT 1)"}], "no query in it"),
        ([{"op": "deduplicate"}] * 51, "at most 50"),
    ],
)
def test_a_wrong_recipe_is_refused_in_plain_words(stated, words):
    with pytest.raises(UsageError, match=words):
        Recipe.from_json(stated)


@pytest.mark.parametrize(
    ("impute", "words"),
    [
        ({"id": "mode"}, "is a key"),
        ({"DAY": "mode"}, "a partition column"),
        ({"zip": {"value": "0"}}, "is sensitive"),
        ({"amount": "guess"}, "'mode', 'best' or 'value'"),
        ({"amount": {"up_to": 0.1}}, "give median, mode, best or a value"),
    ],
)
def test_a_contract_cannot_allow_every_imputation(embedded, impute, words):
    embedded.contract(key=["id"], sensitive=["zip"], impute=impute)
    result = embedded.wap("validate", "orders")
    assert (result.status, words in result.err) == (2, True)
