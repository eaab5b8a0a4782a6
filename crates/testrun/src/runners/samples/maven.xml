<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="calc.CalcTest" time="0.082" tests="3" errors="0" skipped="1" failures="1">
  <testcase name="alreadyRed" classname="calc.CalcTest" time="0.008">
    <failure message="expected:&lt;3&gt; but was:&lt;2&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<3> but was:<2>
	at calc.CalcTest.alreadyRed(CalcTest.java:9)
]]></failure>
  </testcase>
  <testcase name="later" classname="calc.CalcTest" time="0">
    <skipped/>
  </testcase>
  <testcase name="three" classname="calc.CalcTest" time="0"/>
</testsuite>