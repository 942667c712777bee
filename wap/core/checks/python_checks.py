"""Checks that are Python functions. They run from the very text that the contract's fingerprint covers."""

import ast
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from wap.core.checks.model import Check, Outcome, PythonMetric
from wap.core.checks.row_checks import RULE_SHOWN, only_name
from wap.core.checks.scope import Scope
from wap.core.contract.project import CheckFile
from wap.core.errors import CheckError
from wap.core.model.batch import digest
from wap.core.model.words import counted
from wap.core.python_check import MARK, CheckOptions

_RESULTS = "Return True or False, or one of them for each row"


@lru_cache(maxsize=64)
def functions_in(file: CheckFile) -> Mapping[str, Callable[..., Any]]:
    """Runs a file, and returns the functions that it marks as checks, by name."""
    module = ModuleType(f"_wap_checks_{digest(file.path, file.text)[:16]}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module  # dataclasses and pickle look a module up by its name
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise CheckError(f"it cannot be loaded: {_described(error, file)}: {error}") from None
    found = {name: each for name, each in vars(module).items() if isinstance(getattr(each, MARK, None), CheckOptions)}
    if not found:
        raise CheckError("it has no check. Put @wap.check above a function")
    defined = [node.name for node in ast.parse(file.text).body if isinstance(node, ast.FunctionDef)]
    if twice := [name for name in found if defined.count(name) > 1]:
        raise CheckError(f"it defines {twice[0]} twice, so the first would never run. Rename one")
    if imported := [name for name, each in found.items() if each.__module__ != module.__name__]:
        raise CheckError(f"it imports the check {imported[0]}, whose code the audit would not cover. List that file")
    return found


def python_check(scope: Scope, file: CheckFile, name: str) -> Check:
    function = functions_in(file)[name]
    options: CheckOptions = getattr(function, MARK)
    columns = [scope.column(each) for each in options.columns or scope.schema.names]
    if nested := [each.name for each in columns if not scope.without_data and each.name not in scope.schema.names]:
        raise CheckError(f"{nested[0]} is a field of a struct. Name its whole column")

    def safe(text: str) -> str:
        if any(column.hidden for column in columns):
            return "its words are left out, as it was given a sensitive column"
        return scope.secrets.redacted_error(" ".join(text.split()))[:RULE_SHOWN]

    metric = PythonMetric(tuple(dict.fromkeys(c.name for c in columns)), partial(_run, function, file, safe))
    column = only_name(columns) if options.columns else None
    return Check(name, column, (metric,), lambda outcome: outcome, on_fail=options.on_fail)


def _run(function: Callable[..., Any], file: CheckFile, safe: Callable[[str], str], rows: pa.Table) -> Outcome:
    try:
        with redirect_stdout(sys.stderr):  # a print must not spoil the command's JSON
            result = function(rows)
    except (Exception, SystemExit) as error:
        raise CheckError(_described(error, file) + (f": {safe(str(error))}" if str(error) else "")) from None
    has_message = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], str)
    verdict, note = (result[0], f": {safe(result[1])}") if has_message else (result, "")
    if isinstance(verdict, pa.BooleanScalar):
        verdict = bool(verdict.as_py())  # null fails, as in a rule
    if isinstance(verdict, bool | np.bool_):
        return Outcome(bool(verdict), f"the function {'passes' if verdict else 'fails'} the rows{note}")
    failed = len(rows) - _passing(verdict, len(rows))
    return Outcome(not failed, f"the function fails {failed:,} of {counted(len(rows), 'row')}{note}", None, failed)


def _passing(verdicts: Any, rows: int) -> int:
    """Counts the rows that pass, given a boolean for each."""
    try:
        flags = verdicts if isinstance(verdicts, pa.Array | pa.ChunkedArray) else pa.array(verdicts)
    except (TypeError, ValueError, OverflowError, pa.ArrowException):
        flags = None
    if flags is None or flags.type != pa.bool_():
        raise CheckError(
            f"it returned {'None' if verdicts is None else f'a value of type {type(verdicts).__name__}'}. {_RESULTS}"
        )
    if len(flags) != rows:
        raise CheckError(f"it returned {counted(len(flags), 'boolean')} for {counted(rows, 'row')}. {_RESULTS}")
    return len(flags.filter(flags))


def _described(error: BaseException, file: CheckFile) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file.path]
    return f"{type(error).__name__}{f' at line {lines[-1]} of {file.name}' if lines else ''}"
