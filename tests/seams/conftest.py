import pytest

from tests.seams.meters import LAYOUTS, stored_readings


@pytest.fixture(scope="session", params=LAYOUTS)
def stored(request, tmp_path_factory):
    """`sorted_readings` as a matrix, in each layout."""
    return stored_readings(tmp_path_factory.mktemp("meters"), request.param)
