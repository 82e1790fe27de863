import pytest

from skfedfs.datasets import load_file, load_files

VISITS = "patient_id,w,age,ill\nA,1,50,0\nA,2,51,1\nB,0.5,60,0\nC,1,70,1\n"


@pytest.fixture
def visits(tmp_path):
    (tmp_path / "visits.csv").write_text(VISITS)
    return tmp_path / "visits.csv"


@pytest.mark.parametrize("given", [{"ignore": "patient_id"}, {"group_column": "patient_id"}])
def test_groups_and_weights_are_no_features(visits, given):
    data = load_file(visits, ["ill"], weight_column="w", **given)
    assert data.feature_names == ["age"]
    assert data.groups.tolist() == ["A", "A", "B", "C"]
    assert data.sample_weight.tolist() == [1, 2, 0.5, 1]


@pytest.mark.parametrize(("key", "role"), [("patient_id", {}), ([], {"role": "group"})])
def test_a_dictionary_declares_the_group(visits, key, role):
    fields = [
        {"name": "patient_id", "type": "string", **role},
        {"name": "age", "type": "number"},
        {"name": "ill", "type": "boolean", "role": "label"},
    ]
    data = load_file(visits, dictionary={"primaryKey": key, "fields": fields})
    assert data.groups.tolist() == ["A", "A", "B", "C"]
    assert data.sample_weight is None


def test_rows_of_a_file_without_repeats_stand_alone(visits):
    other = visits.with_name("other.csv")
    other.write_text("patient_id,w,age,ill\nD,1,50,0\nE,1,51,1\n")
    assert load_file(other, ["ill"], ignore="patient_id").groups is None
    assert len(set(load_files([visits, other], ["ill"], ignore="patient_id").groups)) == 5


def test_a_weight_is_not_negative(visits):
    visits.write_text(VISITS.replace("0.5", "-2"))
    with pytest.raises(ValueError, match=r"line 4.*weight"):
        load_file(visits, ["ill"], ignore="patient_id", weight_column="w")
