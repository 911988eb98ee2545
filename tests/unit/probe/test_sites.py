from loaderdoctor.probe.core.sites import site_at


def test_a_frame_between_two_lines_stands_at_its_function():
    assert site_at(test_a_frame_between_two_lines_stands_at_its_function.__code__, None)["source"].startswith(
        "def "
    )
