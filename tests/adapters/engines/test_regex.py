import pyarrow as pa
import pytest

from tests.adapters.engines import regex_corpus as corpus
from tests.core.sql.engines import evaluate, staged
from wap.adapters.engines import open_engine
from wap.adapters.engines.embedded.java_pattern import JavaPattern
from wap.core.errors import QueryError, Unsupported
from wap.core.sql.text import matches

EMBEDDED = open_engine("embedded")


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    return staged(pa.table({"s": corpus.SUBJECTS}), tmp_path_factory.mktemp("subjects"))


def matched(engine, subjects, patterns):
    columns = evaluate(engine, subjects, [matches("s", pattern) for pattern in patterns]).values()
    return {p: dict(zip(corpus.SUBJECTS, c.to_pylist(), strict=True)) for p, c in zip(patterns, columns, strict=True)}


def test_patterns_match_what_they_match_on_spark(wap_spark, subjects):
    patterns = corpus.FAST + corpus.SLOW

    assert matched(EMBEDDED, subjects, patterns) == matched(open_engine("spark", wap_spark), subjects, patterns)


def test_only_what_re2_lacks_goes_to_python():
    assert [pattern for pattern in corpus.FAST + corpus.SLOW if JavaPattern(pattern).needs_python] == corpus.SLOW


@pytest.mark.parametrize("pattern", corpus.INVALID)
def test_an_invalid_pattern_is_an_error_on_both_engines(wap_spark, subjects, pattern):
    with pytest.raises(QueryError, match="is not a regular expression"):
        matched(EMBEDDED, subjects, [pattern])
    with pytest.raises(QueryError):
        matched(open_engine("spark", wap_spark), subjects, [pattern])


@pytest.mark.parametrize("pattern", corpus.REFUSED)
def test_a_pattern_that_neither_library_reads_as_java_does_is_refused_by_name(subjects, pattern):
    with pytest.raises(Unsupported) as refused:
        matched(EMBEDDED, subjects, [pattern])

    assert pattern in str(refused.value)
