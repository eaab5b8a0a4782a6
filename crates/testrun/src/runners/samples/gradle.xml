<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="calc.CalcTest" tests="3" skipped="1" failures="1" errors="0" timestamp="2027-01-01T08:21:51" hostname="localhost" time="0.006">
  <properties/>
  <testcase name="alreadyRed" classname="calc.CalcTest" time="0.005">
    <failure message="java.lang.AssertionError: expected:&lt;3&gt; but was:&lt;2&gt;" type="java.lang.AssertionError">java.lang.AssertionError: expected:&lt;3&gt; but was:&lt;2&gt;
	at calc.CalcTest.alreadyRed(CalcTest.java:9)
</failure>
  </testcase>
  <testcase name="later" classname="calc.CalcTest" time="0.0">
    <skipped/>
  </testcase>
  <testcase name="three" classname="calc.CalcTest" time="0.0"/>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
