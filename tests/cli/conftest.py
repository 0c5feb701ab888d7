from tests.planning.fixtures import command, toy_backend, toy_plan  # noqa: F401
