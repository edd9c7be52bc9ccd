"""A result as JUnit XML: a test case for each check."""

import re
from xml.etree import ElementTree

from specrecipe.base.result import Check, Result
from specrecipe.base.summary import full_text

_ELEMENTS = {"fail": "failure", "undecided": "error", "skip": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(result: Result) -> str:
    checks = list(result.checks)
    if result.verdict == "interrupted":
        checks.append(Check(name="interrupted", status="undecided", message="The run was interrupted."))
    statuses = [check.status for check in checks]
    suites = ElementTree.Element("testsuites", name="specrecipe smoke")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name=result.deployment.name,
        tests=str(len(checks)),
        failures=str(statuses.count("fail")),
        errors=str(statuses.count("undecided")),
        skipped=str(statuses.count("skip")),
    )
    for check in checks:
        case = ElementTree.SubElement(suite, "testcase", classname=result.deployment.name, name=check.title)
        words = f"{check.message} {check.remedy}".strip()
        if check.status in _ELEMENTS:
            ElementTree.SubElement(case, _ELEMENTS[check.status], message=check.message).text = words
        else:
            ElementTree.SubElement(case, "system-out").text = words
    ElementTree.SubElement(suite, "system-out").text = full_text(result)
    ElementTree.SubElement(suite, "system-err").text = result.log_tail
    ElementTree.indent(suites)
    xml = ElementTree.tostring(suites, encoding="unicode")
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + _NOT_XML.sub("?", xml) + "\n"
