import pytest

from LungCADLib.imaging.patients import PatientKeys, patient_code, patient_keys, same_patient


@pytest.mark.parametrize(
    "spellings",
    [("LIDC-IDRI-0001", " lidc_idri 1"), ("0012", "12", "12.0", "12,0"), ("P7", "p-007")],
)
def test_one_patient_is_recognised_in_any_spelling(spellings):
    assert len(set(map(patient_code, spellings))) == 1


def test_different_patients_stay_apart():
    ids = ["1-12", "11-2", "112", "10", "1", "0", "1.10", "A", "肺", "#", ""]
    assert len(set(map(patient_code, ids))) == len(ids)


BORN = patient_keys("ab-0012", "19500102")


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        (patient_keys("AB12", "1950.01.02"), True),
        (patient_keys("AB12"), True),
        (patient_keys("ab-0012", "19610203"), False),
        (patient_keys("ab-0013", "19500102"), False),
        (PatientKeys(BORN.written), True),
        (PatientKeys().listed_as("AB 12"), True),
        (PatientKeys(), False),
    ],
)
def test_who_is_the_same_patient(other, is_same):
    assert same_patient(BORN, other) == same_patient(other, BORN) == is_same


def test_a_list_counts_above_the_headers():
    assert same_patient(BORN.listed_as("P1"), patient_keys("other").listed_as("p-01"))
    assert not same_patient(BORN.listed_as("P1"), BORN.listed_as("P2"))
    assert same_patient(BORN.listed_as("P1"), BORN)
    assert not same_patient(PatientKeys(), PatientKeys())
