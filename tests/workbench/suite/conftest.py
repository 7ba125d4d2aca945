from tests.support.suites import model, project  # noqa: F401 - fixtures
