from loaderdoctor.system.sampler import parse_line


def test_a_folded_line_keeps_awkward_paths_and_names_the_innermost_process():
    line = 'process 7:"python";process 9:"python";<module> (my (old) runs/a.py:3);Data.read (é;.py:9) 17\n'
    assert parse_line(line) == (9, (("my (old) runs/a.py", 3, "<module>"), ("é;.py", 9, "read")), 17)


def test_a_torn_line_is_dropped():
    assert parse_line('process 7:"python a.py";main (a.p') is None
