"""Results as JUnit XML, which CI servers read."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree

from .suites import Result

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
ELEMENTS = {"failed": "failure", "invalid": "error"}


def as_junit(results: Sequence[Result]) -> bytes:
    root = ElementTree.Element("testsuites", _totals(results), name="headrace")
    for file, of_file in groupby(results, lambda each: _text(each.file)):
        own = [*of_file]
        suite = ElementTree.SubElement(root, "testsuite", _totals(own), name=file)
        for each in own:
            keys = {"name": _text(each.name) or file, "classname": file, "file": file}
            case = ElementTree.SubElement(suite, "testcase", keys, time=f"{each.seconds:.3f}")
            if tag := ELEMENTS.get(each.verdict):
                report = _text(each.report)
                ElementTree.SubElement(case, tag, message=report.partition("\n")[0]).text = report
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _totals(results: Sequence[Result]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(each.verdict == "failed" for each in results)),
        "errors": str(sum(each.verdict == "invalid" for each in results)),
        "time": f"{sum(each.seconds for each in results):.3f}",
    }


def _text(text: str) -> str:
    return NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
