from tests.planning.fixtures import command, toy_backend, toy_plan, toy_profile  # noqa: F401
