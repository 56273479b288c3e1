import pytest

from tests.support.counted_footage import count_three_recordings, count_undated_recording

pytest.register_assert_rewrite("tests.support.state_machine.publication_model")


@pytest.fixture
def counted_site(prepared_site_factory):
    return prepared_site_factory(count_three_recordings)


@pytest.fixture
def undated_path(site_fixture):
    return count_undated_recording(site_fixture)
