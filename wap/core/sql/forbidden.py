"""Refuses a user's SQL if it runs code, builds names, opens files or answers differently each time."""

from itertools import pairwise

from sqlglot import Token, TokenType, exp

_FORBIDDEN_FUNCTIONS = {
    *("reflect", "try_reflect", "java_method", "identifier"),
    *("from_avro", "to_avro", "schema_of_avro", "from_protobuf", "to_protobuf"),
    *("xpath", "xpath_boolean", "xpath_double", "xpath_float", "xpath_int", "xpath_long", "xpath_number"),
    *("xpath_short", "xpath_string"),
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id"),
    *("spark_partition_id", "input_file_name", "input_file_block_start", "input_file_block_length"),
}
ARGUMENTS_BEFORE_OPTIONS = {"from_xml": 2, "schema_of_xml": 1, "to_xml": 1}  # an option names a schema's file
_NONDETERMINISTIC_KEYWORDS = {"current_time", "current_user", "session_user", "tablesample"}
_RELATIVE_TIMES = {"now", "today", "yesterday", "tomorrow"}  # Spark reads DATE 'today' from its own clock
TEXT_TOKENS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)


def vet_tokens(tokens: list[Token]) -> None:
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise ValueError("it must be one piece of SQL, with no semicolon")
        if token.token_type not in TEXT_TOKENS and token.text.lower() in _NONDETERMINISTIC_KEYWORDS:
            raise ValueError(f"{token.text} is not allowed in a check")
    for token, following in pairwise(tokens):
        if following.token_type == TokenType.L_PAREN and token.text.lower() in _FORBIDDEN_FUNCTIONS:
            raise ValueError(f"{token.text}() is not allowed in a check")
        if token.text == "$" and following.token_type == TokenType.L_BRACE:
            raise ValueError("a variable is not allowed in a check. Write its value")


def vet_node(node: exp.Expr) -> None:
    if isinstance(node, exp.Placeholder | exp.Parameter | exp.SessionParameter):
        raise ValueError("a variable is not allowed in a check. Write its value")
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        raise ValueError("a catalog's function is not allowed in a check. Use Spark's own, by their plain names")
    # To Spark `(TABLE name)` is a query, and to sqlglot a column with an alias.
    if isinstance(node, exp.Alias | exp.Table) and node.this and node.this.name.lower() == "table" and node.alias:
        raise ValueError("TABLE is not allowed in a check. In a query, write SELECT * FROM")
    most_arguments = ARGUMENTS_BEFORE_OPTIONS.get(node.name.lower()) if isinstance(node, exp.Anonymous) else None
    if most_arguments and len(node.expressions) > most_arguments:
        raise ValueError(f"{node.name}() with options is not allowed in a check, as one of them reads a file")
    if isinstance(node, exp.Cast | exp.TsOrDsToDate):
        is_time = not isinstance(node, exp.Cast) or node.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        if is_time and node.this.is_string and node.this.name.strip().lower() in _RELATIVE_TIMES:
            raise ValueError(f"'{node.this.name}' moves during an audit; use current_date or now()")
