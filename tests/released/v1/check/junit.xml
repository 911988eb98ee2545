<?xml version="1.0" encoding="utf-8"?>
<testsuites name="loaderdoctor" tests="4" failures="0" skipped="0" errors="0">
  <testsuite name="train" tests="4" failures="0" skipped="0" errors="0">
    <testcase classname="train" name="Loading a sample" />
    <testcase classname="train" name="Wait share" />
    <testcase classname="train" name="Dataset pickle" />
    <testcase classname="train" name="Batch bytes a sample" />
  </testsuite>
</testsuites>
