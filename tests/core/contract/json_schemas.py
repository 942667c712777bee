"""Writes the JSON Schemas that wap ships, from the models. Run `make schemas` after a change to one of those.

Each key's description comes from its row in the reference.
"""

import json
import re

from pydantic.json_schema import GenerateJsonSchema

from tests.docs.pages import DOCS
from wap.core.contract.documents import long_form
from wap.core.contract.model import Contract
from wap.core.contract.scaffold import SCHEMAS
from wap.core.contract.settings import Settings

VARIABLE = {"type": "string", "pattern": r"\$\{"}
DURATION = {"anyOf": [{"type": "string", "pattern": r"^(\d{1,6} ?(ms|[smhdw])|0)$"}, {"const": 0}]}
TYPES = ["string", "bigint", "int", "double", "decimal(10,2)", "boolean", "date", "timestamp", "timestamp_ntz"]
WORDS = {"_sensitivity": ["off", "low", "normal", "high"], "_periods_back": ["current", "previous"]}


class AsWritten(GenerateJsonSchema):
    """Describes what a file may say, which is more than the types that it is read into."""

    def function_before_schema(self, schema):
        inner, reader = self.generate_inner(schema["schema"]), schema["function"]["function"].__name__
        if reader in WORDS:
            return {"anyOf": [{"enum": WORDS[reader]}, inner]}
        if reader == "_delimiter":
            return {"type": "string", "examples": [",", ";", "tab"]}
        return {"anyOf": [inner["items"], inner]} if inner.get("type") == "array" else inner

    def model_schema(self, schema):
        model, whole = schema["cls"], super().model_schema(schema)
        for key in ("required", "description", "title"):  # what a file leaves out, it may inherit
            whole.pop(key, None)
        bare = (long_form(model, value) for value in ("text", True))
        short = next((key for each in bare if isinstance(each, dict) for key in each), None)
        return {"anyOf": [dict(whole["properties"][short]), whole]} if short else whole

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema):
        return False

    def timedelta_schema(self, schema):
        return dict(DURATION)

    def is_instance_schema(self, schema):  # a column's type
        return {"type": "string", "examples": TYPES}

    def function_plain_schema(self, schema):  # a tolerance
        return {"type": ["number", "string"]}


def _loosened(node):
    """Lets each value be a variable, or null to take an inherited one out."""
    if isinstance(node, list):
        return [_loosened(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _loosened(value) for key, value in node.items() if (key, value) != ("format", "password")}
    node.pop("writeOnly", None)
    if node.get("type") == "object" and "properties" in node:
        node["properties"] = {key: _or_inherited(value) for key, value in node["properties"].items()}
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _or_inherited(node["additionalProperties"])
    return node


def _or_inherited(node):
    options = [each for each in node.get("anyOf", [node]) if each != {"type": "null"}]
    return {"anyOf": [*options, {"$ref": "#/$defs/VariableOrNull"}]}


def _of(model, page):
    schema = _loosened(model.model_json_schema(schema_generator=AsWritten))
    schema["$defs"]["VariableOrNull"] = {"anyOf": [VARIABLE, {"type": "null"}]}
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \| (.*) \|$", (DOCS / f"reference/{page}.md").read_text())
    for key, default, meaning in reversed(rows):
        if key in schema["properties"]:
            words = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", f"{meaning} Default: {default}.")
            schema["properties"][key]["description"] = words.replace("`", "")
    return schema


def schemas():
    contract, settings = _of(Contract, "contracts"), _of(Settings, "projects")
    own = {key: value for key, value in contract.items() if key != "$defs"}
    defaults = {**own, "properties": {key: value for key, value in own["properties"].items() if key != "extends"}}
    keys = settings["properties"]
    keys["defaults"]["anyOf"] = [{"$ref": "#/$defs/Defaults"}, {"type": "null"}]
    environment = {"type": ["object", "null"], "additionalProperties": False}
    environment["properties"] = {key: {"$ref": f"#/properties/{key}"} for key in keys if key != "environments"}
    keys["environments"]["anyOf"] = [{"type": "object", "additionalProperties": environment}, {"type": "null"}]
    settings["$defs"] |= {**contract["$defs"], "Defaults": defaults}
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": {**draft, "title": title, **schema, "type": ["object", "null"]}
        for name, title, schema in (("contract", "A wap contract", contract), ("settings", "wap's settings", settings))
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        (SCHEMAS / name).write_text(json.dumps(schema, indent=1) + "\n")
