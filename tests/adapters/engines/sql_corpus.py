# ruff: noqa: E501, RUF001
"""An awkward table, and the SQL that both engines are asked about it. ` ; ` or a line end parts two entries."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

NAN, INF = float("nan"), float("inf")


def _decimals(digits, precision, scale):
    return pa.array([None, *map(Decimal, digits.split())], pa.decimal128(precision, scale))


def _entries(text):
    return [entry.strip() for line in text.strip().splitlines() for entry in line.split(" ; ")]


_MOMENTS = [
    None,
    *map(datetime.fromisoformat, ["2024-02-29 23:59:59.999999", "2024-03-01", "1969-12-31 23:59:59.5", "1970-01-01"]),
    *map(datetime.fromisoformat, ["2023-01-31 10:00", "2024-12-30 01:02:03.04", "1900-01-01", "2021-01-03 12:00"]),
    datetime(2024, 3, 31, 2, 30),
]
_DAYS = "2024-02-29 2024-03-01 1969-12-31 2024-01-31 2023-02-28 2021-01-01 1600-01-01 9000-12-31 2024-03-31"
_POINT = pa.struct({"a": pa.int32(), "b c": pa.string()})
_POINTS = [None, {"a": None, "b c": None}, *({"a": n, "b c": "x" * n} for n in range(8))]
_WORDS = [None, "", " a b ", "Straße", "İi", "😀é", "a\0b", 'it\'s "q" \\ %_', "x,y,,z\r\n", "ΟΔΟΣ\t"]
_NUMERALS = [None, "1", " 2 ", "-3", "+4", "007", "0", "10", "2147483648", "5"]
AWKWARD = pa.table(
    {
        "id": pa.array(range(10), pa.int32()),
        "n": pa.array([None, 0, 1, -1, 2, 3, -7, 3, 0, 10], pa.int32()),
        "y": pa.array([None, 127, -128, 0, 1, 15, -15, 25, 5, 100], pa.int8()),
        "i": pa.array([1, None, 2**31 - 1, -(2**31), 0, -1, 7, 16777217, 15, -25], pa.int32()),
        "l": pa.array([None, 2**63 - 1, -(2**63), 2**53 + 1, 0, -1, 7, 3, 150, 10**10], pa.int64()),
        "d": [None, NAN, INF, -INF, -0.0, 0.0, 1.7976931348623157e308, 5e-324, 2.5, -1.005],
        "x": [0.5, None, 0.1, -2.5, 1.005, 2.675, 1e10, 5e-7, 0.285, 3.0],
        "f": pa.array([None, 0.1, NAN, -0.0, 16777216, 1.005, INF, -2.5, 3e38, 0.285], pa.float32()),
        "m": _decimals("0 0.1 -2.5 99999999.99 1.05 -0.01 2 100 -99999999.99", 10, 2),
        "q": _decimals("3 -0.007 0.001 99.999 2 -64 0.128 1.5 7", 5, 3),
        "w": _decimals("0 0.1 -2.5 12345678901.123456789012345675 5e-18 -5e-7 2 0.333333333333333333 7", 38, 18),
        "s": _WORDS,
        "num": _NUMERALS,
        "b": [None, True, False, True, False, None, True, False, True, True],
        "day": [None, *map(date.fromisoformat, _DAYS.split())],
        "ts": pa.array([moment and moment.replace(tzinfo=UTC) for moment in _MOMENTS], pa.timestamp("us", "UTC")),
        "ntz": pa.array(_MOMENTS[::-1], pa.timestamp("us")),
        "bin": [word and word.encode() for word in _WORDS],
        "st": pa.array(_POINTS, _POINT),
        "sts": pa.array([[point] for point in _POINTS], pa.list_(_POINT)),
        "arr": pa.array([None, [], [None], [1, None], [1, 2, 3], [3, 3], [0], [2], [-1, 5], [7]], pa.list_(pa.int32())),
        "mp": pa.array(
            [None, [], [("k", None)], *([("k", n), ("K", 1)] for n in range(7))], pa.map_("string", "int32")
        ),
        "a.b": range(10),
        'O`d"d {0}': range(10),
    }
)

# Equal in value and in type, on every row.
EXPRESSIONS = _entries(r"""
bit_count(l) ; shiftright(l, 6) ; shiftleft(1L, n) ; shiftleft(1L, CAST(l % 64 AS INT))
1 ; -2147483648 ; 2147483648 ; 9223372036854775808 ; 1.50 ; .5 ; 5. ; 0.001 ; 1e3 ; 1.5D ; 10L ; 1Y ; 2S ; 0.1F ; 1.5BD
-1.5D ; -10L ; 007 ; TRUE ; r'a\b' ; "dq" ; 'a''b' ; "a""b" ; 'a' 'b' ; 'a\'b' ; '\u00e9\101\0\Z\%\_\d\a\f\b\n\\'
'\U0001F600' ; '\uD83D\uDE00' ; '{0}' ; DATE '2024-03-01' ; TIMESTAMP '2024-03-01 10:00:00+02:00' ; CAST(NULL AS INT)
TIMESTAMP_NTZ '2024-03-01 10:00:00.5' ; `a.b` ; `O``d"d {0}` + 1 ; t.ID ; st.a ; t.st.`B C` ; st IS NULL ; +n ; -n ; -m
b AND n > 0 ; b OR n > 0 ; NOT b ; !b ; b AND NULL ; b OR NULL ; b IS TRUE ; b IS NOT FALSE ; b IS UNKNOWN ; n IS NOT NULL
NOT n = 1 ; NOT b IS NULL ; n = 1 IS NULL ; n > 1 = b ; b = 'true' ; b > FALSE ; n == 1 ; n != 1 ; n <=> NULL ; -d
n IS DISTINCT FROM 1 ; n IS NOT DISTINCT FROM i ; isnull(d) ; isnotnull(s) ; 1 + n * 2 - 3 % 2
d = d ; d > 1e308 ; d >= 0 ; d = 0 ; d < x ; d <= f ; d = double('nan') ; d IN (0, 2.5) ; d <=> -0.0D ; f = 0.1 ; f = 0.1F
f > 0.1D ; f = i ; f = 16777217 ; f IN (0.1, -2.5) ; f = m ; m = x ; m = 0.1 ; m > q ; m < i ; l = 9007199254740992D
l > 0.5 ; l > m ; y < 1000 ; w > 0 ; w = 0.1 ; w = x ; w > l ; w < 100000000000000000000000 ; w = m ; w IN (2, 0.1)
w > CAST(id AS DECIMAL(38, 0)) ; num = 1 ; num > 1.5 ; num < m ; num > x ; num IN (1, 7) ; n IN ('1', '3') ; n = '1'
f = '0.1' ; m = '0.1' ; s < 'b' ; s > '￿' ; s = '' ; s IN ('', NULL) ; n NOT IN (1, NULL) ; n BETWEEN 0 AND 2.5
n NOT BETWEEN i AND NULL ; day > '2024-02-29' ; day = '2024-3-1 10:00' ; day IN ('2024-03-01', '2021') ; ts > '2024-03-01'
ts = day ; ntz > day ; ts < ntz ; ntz >= '2024-03-01T00:00:00' ; day BETWEEN '2024-01-01' AND ts ; bin = bin
n <> 0 AND id / n > 1 ; n = 0 OR id % n = 1 ; n <> 0 AND b AND m / n > 1 ; i BETWEEN -99 AND 99 AND i * i > 1 OR i IS NULL
l > -99 AND l < 99 AND CAST(l AS INT) > 1 ; NOT s RLIKE '^\\d+$' OR CAST(s AS INT) > 1 ; IF(n = 0, NULL, id / n)
CASE WHEN n <> 0 THEN 1 / n ELSE 0 END ; coalesce(id, 1 / n) ; nullif(n, 0) > 2 / n ; nullif(n, 0) + 3 / n
n <> 0 AND id / n < 5 ; n <> 0 AND 7 / n BETWEEN 1 AND 3
CASE WHEN id > 99 THEN CAST(s AS INT) END ; CASE n WHEN 1 THEN 'a' WHEN NULL THEN 'b' ELSE s END ; IF(b, m, 1)
CASE WHEN b THEN f ELSE n END ; coalesce(m, q, 0) ; coalesce(num, 0) ; coalesce(day, ts) ; nvl(n, 0.5) ; ifnull(s, '')
nvl2(n, 1, 2.5) ; nullif(n, 1.0) ; nullif(d, 0) ; nullif(num, 1) ; greatest(n, i) ; least(d, x) ; greatest(d, x) ; least(m, q, 1)
n + 1 ; n - l % 5 ; y + 1 ; y * 2S ; n * 1.5 ; d + x ; d * 2 ; d - d ; f * f ; f + 1 ; f * 0.1 ; num + 1 ; num * 1.5 ; -num
m + q ; m - 1 ; m * q ; m * m ; m * n ; m * l ; m + x ; m % q ; m % 3 ; i % -1 ; l % -1 ; n % 3 ; d % 2 ; x % 0.3D ; mod(n, -2)
n + NULL ; NULL / 0 ; n / 2 ; l / 3 ; d / 2 ; f / 3F ; x / nullif(d, 0) ; num / 2 ; m / 3 ; m / q ; m / 2.0 ; n / 2.0 ; l / 0.7
m / nullif(n, 0) < 100 ; m / nullif(l, 0) ; 1 / q ; m / 10L ; m / CAST(10 AS BIGINT) ; coalesce(m, 0) / 7 ; m / q / q ; m / x
w + w ; w - 1 ; w * w ; w * q ; w / 3 ; w / q ; q / nullif(w, 0) ; w % q ; w + l ; try_divide(m, n) ; try_divide(id, n)
try_divide(d, d) ; try_divide(w, m) ; n div 2 ; i div -1 ; l div 7 ; m div q ; pmod(n, 3) ; pmod(n, -3) ; pmod(l, 7) ; pmod(x, 2)
pmod(m, 3) ; abs(n) ; abs(d) ; abs(m) ; abs(f) ; abs(num) ; sign(n) ; signum(d) ; sign(m) ; sqrt(d) ; sqrt(n) ; pow(x, 2)
power(d, 2) ; pow(2, 10) ; isnan(d) ; isnan(f) ; isnan(n) ; nanvl(d, 1) ; nanvl(d, NULL) ; nanvl(f, f)
round(d) ; round(d, 2) ; round(x, 2) ; round(x, 6) ; round(f, 2) ; round(m) ; round(m, 1) ; round(q, 5) ; round(w, 17) ; round(n)
round(n * 5, -1) ; round(m / 3, 2) ; floor(x) ; ceil(x) ; ceiling(m) ; floor(m) ; floor(d) ; ceil(f) ; floor(n) ; floor(w)
CAST(x AS BIGINT) ; CAST(m AS INT) ; try_cast(d AS INT) ; try_cast(d AS BIGINT) ; try_cast(f AS INT) ; try_cast(l AS INT)
try_cast(m AS TINYINT) ; CAST(d AS FLOAT) ; CAST(l AS DOUBLE) ; CAST(l AS FLOAT) ; CAST(f AS DOUBLE) ; CAST(w AS DOUBLE)
CAST(m AS FLOAT) ; try_cast(d AS DECIMAL(10, 2)) ; CAST(x AS DECIMAL(20, 2)) ; try_cast(f AS DECIMAL(20, 10)) ; n::double
try_cast(m AS DECIMAL(9, 1)) ; try_cast(l AS DECIMAL) ; CAST(w AS DECIMAL(20, 6)) ; CAST(b AS INT) ; CAST(b AS DOUBLE)
CAST(n AS BOOLEAN) ; CAST(d AS BOOLEAN) ; CAST(m AS STRING) ; CAST(w AS STRING) ; CAST(q % 1 AS DECIMAL(3, 3)) || ''
string(l) ; string(b) ; string(day) ; string(ts) ; string(ntz) ; int(n) ; bigint(num) ; float(num) ; boolean(n) ; date(ts)
smallint(y) ; tinyint(n) ; timestamp(day) ; CAST(ts AS TIMESTAMP_NTZ) ; CAST(ntz AS DATE) ; CAST(ts AS BIGINT)
length(s) ; char_length(m) ; character_length(bin) ; len(day) ; octet_length(s) ; upper(s) ; lower(s) ; ucase(b) ; lcase(s)
trim(s) ; ltrim(s) ; rtrim(s) ; btrim(s, ' a') ; trim(BOTH 'x😀' FROM s) ; trim(LEADING '0' FROM num) ; trim(TRAILING 'é' FROM s)
substring(s, 2) ; substr(s, 0, 2) ; substring(s, -2) ; substring(s, -5, 3) ; substring(s, n, n) ; substring(s FROM 2 FOR 1)
substr(l, 1, 2) ; substring(s, 2, i) ; left(s, n) ; right(s, n) ; left(s, 1) ; lpad(s, 5, 'é0') ; rpad(s, n) ; lpad(n, 3, '0')
lpad(s, 4, '') ; concat(s, n, day) ; s || NULL ; concat_ws('|', s, n, NULL) ; concat_ws(s, 'a', 'b') ; replace(s, 'a', 'é')
replace(s, '', 'x') ; replace(s, ',') ; reverse(s) ; startswith(s, 'a') ; endswith(s, '') ; contains(s, '\0') ; instr(s, 'é')
locate('', s) ; position('b' IN s) ; position('b', s) ; md5(s) ; md5(bin) ; sha2(s, 256) ; translate(s, 'aéb', 'x_')
substring_index(s, ',', 1) ; substring_index(s, ',', -2) ; split_part(s, ',', 2) ; split_part(s, ',', -1) ; ascii(num)
hash(s) ; CAST(conv(substring(md5(s), 1, 7), 16, 10) AS BIGINT) ; s LIKE '%a%' ; s LIKE '__' ; s NOT LIKE 'x%' ; s LIKE '%\\%\\_'
s LIKE '%\\\\%' ; s LIKE '%!%!_' ESCAPE '!' ; s ILIKE 'stra%' ; s ILIKE 'i̇%' ; n LIKE '1%' ; s LIKE 'a_b' ; s LIKE 'x%_\n'
s LIKE ANY ('a%', '%e') ; s NOT LIKE ALL ('a%', '%e') ; s RLIKE '^.{2}$' ; s NOT REGEXP 'z$' ; regexp_like(n, '^\\d') ; rlike(s, 'a')
regexp_extract(s, '(\\w),(\\w)', 2) ; regexp_extract(s, '(a)|(x)') ; regexp_extract(s, '(?<=a).', 0) ; regexp_extract(s, '(.)$')
regexp_replace(s, '[^a-z]', '') ; regexp_replace(s, '(\\w),', '$1\\$\\\\') ; regexp_replace(num, '^0*', '')
regexp_replace(s, '^\\s+|\\s+$', '_') ; regexp_replace(s, '(?<!a)b|(x)', '<$1>') ; split(s, ',') ; size(split(s, '[, ]+'))
split(s, ',')[0] ; wap_is_json(num, '') ; wap_is_strftime(num, '%d') ; wap_is_dateutil(num, '') ; wap_fits_json_schema(num, '{}')
year(day) ; quarter(ts) ; month(ntz) ; day(day) ; dayofmonth(ts) ; dayofweek(day) ; weekday(day) ; dayofyear(day) ; weekofyear(day)
hour(ts) ; minute(ntz) ; second(ts) ; hour(day) ; year('2024-03-01') ; extract(YEAR FROM day) ; extract(hour FROM ts) ; to_date(ts)
to_date('2024-03-01') ; to_timestamp(day) ; to_timestamp('2024-03-01T10:00:00Z') ; try_to_timestamp(s) ; last_day(day)
datediff(day, ts) ; date_diff(ts, '2024-01-01') ; date_add(day, n) ; date_sub(ts, 1) ; dateadd(day, 1) ; add_months(day, n)
day + 1 ; day - n ; 1 + day ; day + INTERVAL 1 MONTH ; day - INTERVAL '2' DAY ; day + INTERVAL 1 HOUR ; ts - INTERVAL 1 YEAR
ntz + INTERVAL '90 minutes' ; ts + INTERVAL -1 WEEK ; ts - INTERVAL 1 DAY 2 HOURS ; INTERVAL 1 DAY + ts ; ts + INTERVAL 30 SECONDS
ts - ntz > INTERVAL 1 HOUR ; day - DATE '2024-02-28' <= INTERVAL 2 DAYS ; ts - day BETWEEN INTERVAL 0 SECONDS AND INTERVAL 1 DAY
date_trunc('month', ts) ; date_trunc('WEEK', day) ; date_trunc('hour', ntz) ; date_trunc('second', ts) ; trunc(day, 'MM')
trunc(ts, 'quarter') ; timestampdiff(HOUR, ts, ntz) ; timestampdiff(SECOND, ntz, ts) ; timestampdiff(DAY, day, ts)
datediff(MINUTE, ts, ntz) ; unix_timestamp(ts) ; unix_timestamp(day) ; unix_seconds(ts) ; unix_millis(ts) ; unix_micros(ts)
timestamp_micros(unix_micros(ts)) ; timestamp_micros(-1) ; timestamp_micros(CAST(NULL AS BIGINT))
unix_date(day) ; date_format(ts, 'yyyy-MM-dd HH:mm:ss') ; date_format(day, 'yyyyMM') ; to_date('01/03/2024', 'dd/MM/yyyy')
to_timestamp(date_format(ts, 'yyyyMMdd HH:mm'), 'yyyyMMdd HH:mm') ; try_to_timestamp(concat('2023-02-2', id), 'yyyy-MM-dd')
try_to_timestamp(concat('2023-02-', id), 'yyyy-MM-dd') ; try_to_timestamp(concat('2023-02-01 2', id), 'yyyy-MM-dd HH')
size(arr) ; size(mp) ; cardinality(arr) ; array_size(arr) ; array_contains(arr, 1) ; array_contains(arr, n) ; array(n, 1.5)
array_contains(array('', 'İi'), s) ; array_min(arr) ; array_max(arr) ; get(arr, n) ; try_element_at(arr, -1) ; sts[0].a
IF(size(arr) > 1, arr[1], 0) ; size(arr) > 0 AND element_at(arr, 1) > 0 ; mp['k'] ; mp['none'] ; element_at(mp, 'K')
try_element_at(mp, s) ; map_contains_key(mp, 'k') ; map_keys(mp) ; map_values(mp) ; size(array_distinct(arr))
array_join(transform(arr, x -> CAST(x AS STRING)), ',') ; array_join(array(s, NULL, s), '-')
transform(arr, e -> e + n) ; forall(arr, e -> e > 0) ; forall(arr, e -> e > 1) ; forall(sts, S -> s.a IS NULL OR s['a'] > 0)
transform(arr, e -> size(transform(arr, e -> e)) + coalesce(e, 0)) ; transform(arr, n -> forall(arr, e -> e >= n))
named_struct('x y', n, 'z', s) ; named_struct('A', n).a ; map_from_arrays(map_keys(mp), transform(map_values(mp), v -> v IS NULL))
'''a''' ; "a''b" ; try_cast(double(l) AS BIGINT) ; try_cast(float(i) AS INT) ; try_cast(float(l) AS BIGINT) ; sum(NULL) OVER ()
upper(lower(upper(lower(upper(s))))) ; round(round(abs(x) / 3, 4) / nullif(n, 0), 2) ; year(to_date(string(day))) ; m / 3 / 7 * 2
CAST(concat(string(day), ' 10:00:00+01:00') AS TIMESTAMP) ; substring(concat(upper(trim(upper(s))), 'abc'), n, 2) ; f > '0.1'
pmod(pmod(pmod(i, 7), -5), 3) ; pmod(m, q) ; m div 2 ; -m % 0.3 ; ltrim('0', num) ; 'a' LIKE 'A' ; md5(NULL) ; NULL = NULL
concat_ws(NULL, s) ; coalesce(NULL, NULL, n) ; least(NULL, n) ; NULL + 1 > 0 ; round(NULL) > 1 ; b AND NOT b OR b <=> NULL
n + 1 BETWEEN 1 AND 2 ; NOT n IN (1) AND b ; -n * -n ; n - -1 ; 2 * n div 3 ; (n > 0) = b ; q < 0.1234567890123
m = 0.100000000000000000000000000000000001 ; x IN (0.1, 3) ; l IN (3, 7.0) ; day + INTERVAL 24 HOURS ; day - day > INTERVAL 0 DAYS
ts > DATE '2024-03-01' - INTERVAL 30 DAYS ; last_day(ts) ; date_add('2024-02-28', 2) ; hour('2024-03-01 10:00') ; st['a']
translate(s, 'aa', 'xy') ; ascii(s) ; reverse(day) ; substring_index(s, ',', 2) ; substring_index(s, ',', -9) ; lpad(s, -1, 'x')
levenshtein(s, 'Strasse') ; levenshtein('1:é', s) ; levenshtein(s, num) ; levenshtein(num, '070') ; levenshtein(s, '')
""")

# An error on both engines, in the text or on some row.
ERRORS = _entries(r"""
id / n ; m / n ; w / n ; x / d ; id % n ; id div n ; pmod(id, n) ; i + 1 ; i + 1 > 0 ; l * 2 > 0 ; -i ; abs(l) ; y + y ; l div -1
n <> 0 OR id / n > 1 ; CAST(l AS INT) > 0 ; CAST(d AS INT) ; CAST(m AS DECIMAL(5, 2)) ; CAST(s AS INT) ; s > 1 ; n = '1.5'
day > 'soon' ; CAST(num AS BOOLEAN) ; to_date(s, 'yyyy-MM-dd') ; arr[1] ; element_at(arr, 0) ; w * 1e0BD * 100000000000000000000000000
b = 1 ; day > 1 ; n AND b ; n IS TRUE ; b + 1 ; num + num ; abs(b) ; size(s) ; greatest(n, num) ; s LIKE 'a\\b' ; length(s, 1)
missing ; st.missing ; date_add(day, l) ; round(y, -1) ; regexp_extract(s, '.') ; sum(day) OVER () ; mp = mp
named_struct('a') ; forall(arr, e -> e) ; map_from_arrays(array(1, 1), array(id, id))
""")

REFUSED = _entries(r"""
n || 1 + 2 ; ln(x) ; exp(x) ; pow(x, 3) ; string(d) ; string(arr) ; string(bin) ; arr = arr ; st < st ; s RLIKE s ; s LIKE s ; hash(n) ; hash(s, s)
soundex(s) ; x'ab' ; n & 1 ; exists(arr, e -> e > 0) ; date_format(ts, 'EEE') ; timestampdiff(MONTH, ts, ntz) ; floor(m, 1)
n BETWEEN SYMMETRIC 1 AND 2 ; locate('a', s, 2) ; split(s, ',', 2) ; split(s, '') ; regexp_replace(s, 'a*', '-') ; INTERVAL 1 DAY
transform(arr, (e, i) -> i) ; named_struct('a', 1, 'A', 2)
forall(arr, a -> forall(arr, b -> forall(arr, c -> forall(arr, d -> forall(arr, e -> forall(arr, f -> forall(arr, g -> forall(arr, h -> forall(arr, i -> TRUE)))))))))
s COLLATE UTF8_LCASE = 'a' ; concat(arr, arr) ; lag(n) IGNORE NULLS OVER (ORDER BY id) ; sts.a ; current_user ; ts - ntz
""")

# The same rows, in any order. Doubles are compared to 12 digits, since the order of a sum is not fixed.
QUERIES = _entries(r"""
SELECT bit_or(n), bit_or(l) FROM t
SELECT count(*), count(n), count(DISTINCT d), count_if(b), min(d), max(d), min(s), max(s), max(ts), sum(n), sum(m), sum(w) FROM t
SELECT avg(n), avg(m), avg(q), avg(w), mean(x), sum(x), sum(d), avg(f), sum(num), sum(DISTINCT n), sum(m) / count(*) FROM t
SELECT stddev(x), stddev_samp(n), stddev_pop(m), variance(n), var_samp(d), var_pop(x), median(n), percentile(x, 0.25) FROM t
SELECT bool_and(b), bool_or(b), every(n > -9), count(*) FILTER (WHERE b), sum(m) FILTER (WHERE n > 0), count(DISTINCT n, b) FROM t
SELECT count(*), count_if(b), sum(n), avg(m), avg(w), stddev(x), max(s), size(collect_list(n)) FROM t WHERE id < 0
SELECT b, size(collect_list(n)), size(collect_set(n)), stddev(id), avg(m) FROM t GROUP BY b HAVING count(*) > 1
SELECT d, count(*) AS c FROM t GROUP BY d HAVING c > 1 ; SELECT n % 2 AS odd, max(id) FROM t GROUP BY odd
SELECT upper(s), sum(n) FROM t GROUP BY 1 ; SELECT n / 2, count(*) FROM t GROUP BY n / 2 ; SELECT DISTINCT n, b FROM t
SELECT upper(trim(upper(trim(upper(s))))), count(*) FROM t GROUP BY upper(trim(upper(trim(upper(s))))) ; SELECT sum(n) AS n FROM t GROUP BY b HAVING n > 1
SELECT n AS k, sum(id) AS id FROM t GROUP BY n HAVING sum(id) > 3 ORDER BY id DESC, k LIMIT 2 ; SELECT DISTINCT n FROM t ORDER BY n LIMIT 2
SELECT n, a.id FROM t a FULL JOIN (SELECT id AS n FROM t) USING (n) ; SELECT round(avg(m) / nullif(avg(q), 0), 3) FROM t
SELECT n, count(*) FROM t GROUP BY ALL ; SELECT id FROM t ORDER BY n, id LIMIT 3 ; SELECT id FROM t ORDER BY d DESC, id LIMIT 3
SELECT id FROM t ORDER BY n NULLS LAST, 1 LIMIT 2 OFFSET 1 ; SELECT -id AS n FROM t ORDER BY n LIMIT 2
SELECT n AS k, k + 1 AS j FROM t ; SELECT id FROM t WHERE n <> 0 AND id / n > 1 ; SELECT id FROM t WHERE d > 1e308
SELECT id, row_number() OVER (ORDER BY n, id), rank() OVER (ORDER BY n DESC), dense_rank() OVER (PARTITION BY b ORDER BY d) FROM t
SELECT lag(m) OVER (ORDER BY id), lead(n, 2, 0) OVER (ORDER BY id), sum(n) OVER (ORDER BY n), avg(m) OVER (PARTITION BY b) FROM t
SELECT id, sum(m) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW), count_if(b) OVER (), percentile(x, 0.5) OVER () FROM t
SELECT a.id, z.id FROM t a JOIN t z ON a.d = z.d ; SELECT a.id, z.id FROM t a LEFT JOIN t z ON a.num = z.n AND z.b
SELECT a.id, z.id FROM t a FULL OUTER JOIN t z ON a.n <=> z.i ; SELECT count(*) FROM t a, t z WHERE a.f = z.x
SELECT a.id FROM t a LEFT ANTI JOIN t z ON a.id = z.n ; SELECT a.id FROM t a LEFT SEMI JOIN t z ON a.id = z.n
SELECT * FROM (SELECT id, n FROM t) a JOIN (SELECT b, n FROM t) z USING (n) ; SELECT count(*) FROM t a CROSS JOIN t z
SELECT id FROM t WHERE id NOT IN (SELECT n FROM t) ; SELECT id FROM t WHERE num IN (SELECT n FROM t)
SELECT id FROM t WHERE f IN (SELECT m FROM t) ; SELECT id FROM t WHERE m > (SELECT avg(m) FROM t)
SELECT id FROM t a WHERE NOT EXISTS (SELECT 1 FROM t z WHERE z.n = a.id)
SELECT * FROM (WITH u AS (SELECT n, m FROM t), v (k, z) AS (SELECT * FROM u) SELECT z / 3, k FROM v)
SELECT z / 3 FROM (SELECT m, n FROM t) AS u (z, k) ; SELECT u.* FROM (SELECT s, st, arr FROM t WHERE id = 3) u
SELECT n FROM t UNION SELECT id FROM t ; SELECT z / 3 FROM (SELECT n AS z FROM t UNION ALL SELECT m FROM t)
SELECT n FROM t EXCEPT SELECT i FROM t ; SELECT n FROM t EXCEPT ALL SELECT id FROM t ; SELECT d FROM t INTERSECT ALL SELECT d FROM t
SELECT num FROM t INTERSECT SELECT n FROM t ; SELECT n FROM t UNION SELECT i FROM t INTERSECT SELECT id FROM t
SELECT n FROM t UNION SELECT id FROM t ORDER BY n LIMIT 2 ; (SELECT id FROM t ORDER BY id LIMIT 1) UNION ALL (SELECT 5)
SELECT * FROM (WITH t AS (SELECT 1.5 AS n) SELECT n AS k FROM t) CROSS JOIN (SELECT n / 3 FROM t)
""")

WRONG_QUERIES = _entries("""
SELECT n, count(*) FROM t ; SELECT (SELECT n FROM t) FROM t ; SELECT n AS k FROM t WHERE k > 0 ; SELECT id FROM t WHERE n
SELECT n FROM t UNION SELECT n, id FROM t ; SELECT id FROM t a, t z ; SELECT sum(l) FROM t WHERE l > 0
""")

REFUSED_QUERIES = _entries("""
SELECT n FROM t GROUP BY ROLLUP (n) ; SELECT n FROM t GROUP BY n WITH CUBE ; SELECT * FROM t TABLESAMPLE (5 PERCENT)
SELECT e FROM t LATERAL VIEW explode(arr) AS e ; SELECT * FROM t PIVOT (sum(n) FOR b IN (TRUE)) ; SELECT n FROM t SORT BY n
SELECT n FROM t QUALIFY rank() OVER (ORDER BY n) = 1 ; SELECT * EXCEPT (n) FROM t ; SELECT * FROM t NATURAL JOIN t z
SELECT rank() OVER v FROM t WINDOW v AS (ORDER BY n) ; SELECT first(n) FROM t ; SELECT approx_count_distinct(n) FROM t
WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r ; SELECT * FROM VALUES (1) ; SELECT * FROM t VERSION AS OF 1
SELECT id FROM t WHERE (n, id) IN (SELECT n, id FROM t) ; SELECT n FROM t CLUSTER BY n ; SELECT DISTINCT ON (n) id FROM t
""")

TEXTS = [
    *[
        "",
        " ",
        "1",
        " 1\t",
        "\x001",
        "1\x7f",
        "\xa01",
        "+1",
        "-0",
        "1.",
        "1.0",
        "1.5",
        ".5",
        ".",
        "-.5",
        "1.005",
        "1e3",
        "1E-3",
    ],
    *[
        "5e-3",
        "9e-4",
        "1e",
        "1e400",
        "1e-400",
        "0e99",
        "1_000",
        "1,000",
        "0x10",
        "1d",
        "1f",
        "1L",
        "--1",
        "128",
        "99999999.995",
    ],
    *[
        "9223372036854775807",
        "9223372036854775808",
        "0" * 50 + "1",
        "0." + "1" * 50,
        "NaN",
        "nan",
        "-NaN",
        "inf",
        "-Infinity",
    ],
    *[
        "true",
        "T",
        " no ",
        "tru",
        "on",
        "yeſ",
        "2024",
        "2024-3",
        "2024-3-1",
        "2024-03-01 ",
        "2024-03-01T",
        "2024-03-01 x",
    ],
    *["2024-02-30", "2024-13-01", "2024-03-01x", "2024/03/01", "24-03-01", "20240301", "0001-01-01", "2024-03-01 10"],
    *["2024-03-01 10:00", "2024-03-01T10:00Z", "2024-03-01T10:00:00Z", "2024-03-01 1:2:3", "2024-03-01 24:00:00"],
    *["2024-03-01 10:00:60", "2024-03-01 10:00:00.1234567", "2024-03-01 10:00:00.", "2024-03-01 10:00:00+02:00"],
    *["2024-03-01 10:00:00 -0530", "2024-03-01 10:00:00.5+02", "2024-03-01 10:00:00 UTC", "2024-03-01 10:00:00+19:00"],
    *["epoch", "now", "infinity", "True story", None],
]
