"""What Airflow learns from the package's entry point."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "lakehouse-wap",
        "name": "wap",
        "description": "Write-Audit-Publish for Delta Lake tables",
        "integrations": [{"integration-name": "wap", "tags": ["software"]}],
        "hooks": _modules("hook"),
        "operators": _modules("operators"),
        "sensors": _modules("sensor", "announcing"),
        "triggers": _modules("sensor", "announcing"),
        "connection-types": [
            {
                "connection-type": "wap",
                "hook-class-name": "wap.airflow.hook.WapHook",
                "hook-name": "wap",
                "ui-field-behaviour": {"hidden-fields": ["host", "schema", "login", "password", "port"]},
                "conn-fields": {
                    "project": _field("Project folder", "string", "As workers and triggerers see it."),
                    "engine": _field("Engine", "string", "embedded or spark. By default, the project's."),
                    "secrets": _field("Secrets", "object", "A value for each ${NAME} in the project's files."),
                },
            }
        ],
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    return [{"integration-name": "wap", "python-modules": [f"wap.airflow.{name}" for name in names]}]


def _field(label: str, type_: str, description: str) -> dict[str, Any]:
    return {"label": label, "schema": {"type": [type_, "null"]}, "description": description}
