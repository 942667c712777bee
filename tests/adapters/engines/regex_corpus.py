# ruff: noqa: E501, RUF001, SIM905
"""Java regular expressions, and the texts that they are tried on. Spaces part the patterns."""

SUBJECTS = [
    *[
        "",
        "\n",
        "a",
        "A",
        "abc",
        "ABC",
        "abc\n",
        "abc\r\n",
        "abc\r",
        "abc\n\n",
        "abc\u2028",
        "a\nb",
        "a\rb",
        "a b",
        "aa",
        "abab",
    ],
    *[
        "12345",
        "12345\n",
        "12345-6789",
        "١٢٣",
        "-1.5e3",
        "é",
        "É",
        "café",
        "cafe\u0301",
        "ß",
        "\u212a",
        "k",
        "ſ",
        "😀",
        "日本",
    ],
    *[
        "Ab1!xyzw",
        "a@b.co",
        "a.b+c@d-e.org",
        "https://x.io/a?b=1",
        "10.0.0.255",
        "2024-03-01",
        "+1 (555) 010-9999",
        "a\0b",
    ],
    *[
        "123e4567-e89b-12d3-a456-426614174000",
        "\t",
        "\x0b",
        "\xa0",
        "a.b",
        "[a]",
        "a-z",
        "^",
        "\\",
        "$5",
        "{}",
        "a&b",
        "_",
        None,
    ],
]
# RE2 runs these, at least on every text that is ASCII and has no line end.
FAST = r"""
^\d{5}$ ^\d{5}(-\d{4})?$ ^[A-Z]{3}$ ^[a-z]+$ ^abc\z \Aabc\Z ^$ ^.$ ^.*$ a.b (?s)a.b ^\s*$ \S \s \w+ ^\W$ \D [\s\S] \h \v \R
^[\w.+-]+@[\w-]+\.[a-z]{2,}$ ^https?://[^\s/$.?#].[^\s]*$ ^((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}$ ^(a|abc)$ ^a$|^abc$ c\r$
^[0-9a-f]{8}-([0-9a-f]{4}-){3}[0-9a-f]{12}$ ^\d{4}-(0[1-9]|1[0-2])-\d\d$ ^\+?[\d\s().-]{7,}$ ^[-+]?\d*\.?\d+([eE][-+]?\d+)?$
(?i)^abc$ (?i)k (?i)[r-t] (?i)é (?i)[^a] a(?i)bc (?i:a)bc (?i)a(?-i)BC ^(?i)(abc|k)$ (?is)A.B (?m)^b (?m)a$ (?m)^$ (?x)a\x20b#c
\bcaf\b \ba\b \Bb ^\p{L}+$ \p{Lu} \P{L} \pN [\p{L}\p{M}]{5} [^\p{L}\d] \p{IsL} \p{Alpha} \p{Punct} \P{Alnum} \p{Space} \p{Sc}
^\p{ASCII}*$ \p{Cntrl} \p{Graph} (?i)\p{Lower} [^\x00-\x7F] \u00e9 \x{1F600} \uD83D\uDE00 [😀-😎] \0141 \t \e \cI \x00 \. \\ \$\d
\Qa.b\E \Q[a] ^\Qa\E+$ [\Q^]\E] []a] [^]a] [a\-z] [a-] [-a] [\w-.] [\d-z] [$^] [[a-c][0-9]] [a-z&&[^a-c]] [a&b] [[:alpha:]] [^\W_]
} ] \{\} a{2} a{1,}? (?:ab){2} (?<word>a)b (a|)b a| () ^* [^\S\n] \_ \@ \é
""".split()
SLOW = r"""
^(?=.*[A-Z])(?=.*\d).{8,}$ ^(?!abc).+ (?<=a)b (?<!a)b (a)\1 (?<p>ab)\k<p> (a)?b\1 a++b ^a*+a (?>a|ab)c ^.{0,2000}$ (a{40}){40}
^(?!\s)\p{L}+$ (?i)^(?!ABC)\w+$ ^\p{L}{1,255}$ ^(?!.*\.\.)[\w.]+$
""".split()
INVALID = r"( ) [a a{ a{2,1} *a a** [z-a] \ \y \xZ (?P<n>a) a{,2} (?#c) \k<none>".split()
REFUSED = r"\p{IsGreek} \X \Ga (?U)\w (?iu)é (?<=a|bc)d (?i)(a)\1 a{2}{3} \2(a)".split()
