from tests.support import ROOT, run


def test_a_short_fault_campaign():
    done = run("tests.faults", "--kills", 10, "--others", 1, cwd=ROOT)
    assert done.returncode == 0 and done.stdout.count("\n") == 11, done.stderr
