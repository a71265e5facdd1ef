import pickle

import pytest
from pydantic import ValidationError

from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError, Setting, UnknownIntervalError, as_words, explain, faults
from LungCADLib.guidelines.facts import Patient


def test_each_interface_spells_a_setting_and_leaves_other_text_alone():
    error = InputError("--old `scans` {x} is doubtful; give ", Setting("trust_prior"))
    error = pickle.loads(pickle.dumps(InputError("Row 3: ", *error.parts)))
    start = "Row 3: --old `scans` {x} is doubtful; give "
    assert str(error) == start + "`trust_prior`"
    assert explain(error) == ("bad input", start + "--trust-prior")
    assert explain(error, as_words)[1] == start + "“trust prior”"


def test_a_remedy_is_spelled_too():
    error = UnknownIntervalError("No dates")
    assert (error.cause, str(error)) == ("No dates", "No dates; give `interval_days`")
    assert explain(error)[1] == "No dates; give --interval-days"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"age": 200}, "--age must be at most 120, not 200"),
        ({"age_years": "old"}, "--age must be a number, not 'old'"),
        ({"threshold": 0}, "--threshold must be above 0, not 0"),
        ({"exam": "routine"}, "--exam must be 'screening' or 'incidental', not 'routine'"),
        ({"known_cancer": "perhaps"}, "--known-cancer must be true or false, not 'perhaps'"),
        ({"at": [(1, 2, float("nan"))]}, "--at must be a number, not nan"),
        ({"colour": 1}, "--colour is not a known name"),
    ],
)
def test_a_refused_setting_is_named_as_users_give_it(options, message):
    with pytest.raises(InputError) as refusal:
        Settings.from_options(**options)
    assert explain(refusal.value)[1] == message


def test_a_broken_file_is_described_without_the_validators_words():
    with pytest.raises(ValidationError) as refusal:
        Patient.model_validate_json('{"age_years": 6')
    assert list(map(str, faults(refusal.value))) == ["is not whole JSON"]
