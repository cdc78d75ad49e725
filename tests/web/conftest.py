import pytest

from web import made_up
from web.sites import Site


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return made_up.eventful(tmp_path_factory.mktemp("eventful"))


@pytest.fixture(scope="session")
def site(project):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(project.root / "cache"))
        return Site(project.root)
