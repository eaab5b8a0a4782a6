<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="4" time="0.046" timestamp="2027-01-01T08:21:32.887531+00:00" hostname="localhost"><testcase classname="tests.test_calc" name="test_already_red" time="0.001"><failure message="assert 2 == 3&#10; +  where 2 = double(1)">def test_already_red():
&gt;       assert double(1) == 3
E       assert 2 == 3
E        +  where 2 = double(1)

tests/test_calc.py:7: AssertionError</failure></testcase><testcase classname="tests.test_calc" name="test_double[a b-2-4]" time="0.001" /><testcase classname="tests.test_calc" name="test_double[a c-3-6]" time="0.001" /><testcase classname="tests.test_calc" name="test_later" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/tmp/toy/pytest/tests/test_calc.py:16: unconditional skip</skipped></testcase></testsuite></testsuites>