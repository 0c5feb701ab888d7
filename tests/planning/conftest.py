from tests.planning.fixtures import toy_backend, toy_plan  # noqa: F401
