import pyarrow as pa

from wap.core.sql.types import find_field


def test_a_field_is_found_by_its_exact_name_and_else_as_the_first_in_any_case():
    fields = [("Zip", pa.int8()), ("ZIP", pa.int16())]
    for among in (pa.schema(fields), pa.struct(fields)):
        assert [find_field(among, name).name for name in ("ZIP", "zip")] == ["ZIP", "Zip"]
        assert find_field(among, "zap") is None


def test_a_schema_is_not_taken_for_an_earlier_one_at_the_same_address():
    for number in range(20):
        assert find_field(pa.schema([(f"C{number}", pa.int8())]), f"c{number}").name == f"C{number}"
