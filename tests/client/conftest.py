from tests.support.stack_fixtures import client, namespace, stack  # noqa: F401
