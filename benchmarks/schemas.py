"""The built-in ops, with their own descriptions of their arrays."""

from hwabs._plugins.built_in import core_plugin
from hwabs._schema.declaration import Declaration

SCHEMAS = {schema.name: schema for schema in core_plugin().ops}


def declaration_of(op: str) -> Declaration:
    declaration = SCHEMAS[op].declaration
    assert declaration, "every built-in op describes its arrays"
    return declaration
