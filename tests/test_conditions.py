"""Conditions, and the windows of preconditions."""

from pathlib import Path

import pytest

from headrace.config.errors import Failure
from headrace.config.model import Loading
from headrace.config.plugins import build
from headrace.triggers.notices.preconditions import Preconditions, Progress
from serving import seconds

RUN = {
    "executionId": "1",
    "state": "FAILED",
    "namespace": "shop.eu",
    "flowId": "load",
    "executionLabels": {"team": "data", "tier": "1"},
    "date": "2027-05-31T00:30:00+02:00",  # the last Monday of May, but Sunday in UTC
}
WEEKEND, ALWAYS = {"type": "weekend"}, {"type": "expression", "expression": True}


def holds(kind, keys):
    condition = build("condition", {"type": kind} | keys, Loading(Path()))
    return condition.holds({"trigger": RUN, "vars": {"day": "MONDAY"}, "labels": {}})


@pytest.mark.parametrize(
    ("kind", "yes", "no"),
    [
        ("Expression", {"expression": "{{ labels.team == 'data' }}"}, {"expression": "{{ 0 }}"}),
        ("Not", {"conditions": [WEEKEND]}, {"conditions": [WEEKEND, ALWAYS]}),
        ("Or", {"conditions": [WEEKEND, ALWAYS]}, {"conditions": [WEEKEND]}),
        ("ExecutionStatus", {"in": ["FAILED", "WARNING"]}, {"in": ["SUCCESS"]}),
        ("ExecutionStatusCondition", {"notIn": ["SUCCESS"]}, {"notIn": ["FAILED"]}),
        ("ExecutionNamespace", {"namespace": "shop", "prefix": True}, {"namespace": "shop"}),
        (
            "ExecutionNamespace",
            {"namespace": "eu", "comparison": "SUFFIX"},
            {"namespace": "eu", "comparison": "PREFIX"},
        ),
        ("ExecutionFlow", {"namespace": "shop.eu", "flowId": "load"}, {"flowId": "load"}),
        ("ExecutionLabels", {"labels": {"tier": 1}}, {"labels": [{"key": "team", "value": "x"}]}),
        ("DayWeek", {"dayOfWeek": "{{ vars.day }}"}, {"dayOfWeek": "SUNDAY"}),
        (
            "DayWeekInMonth",
            {"dayOfWeek": "MONDAY", "dayInMonth": "LAST"},
            {"dayOfWeek": "MONDAY", "dayInMonth": "FOURTH"},
        ),
        ("Weekend", {"date": "{{ trigger.date | date }}"}, {}),
        ("DateTimeBetween", {"after": "2027-05-30T22:30:00Z"}, {"before": "2027-05-30T22:29:00Z"}),
        ("TimeBetween", {"after": "22:00:00Z", "before": "23:00:00Z"}, {"after": "00:30:00+02:00"}),
        (
            "TimeBetween",
            {"after": "23:00:00", "before": "01:00:00"},
            {"after": "01:00:00", "before": "23:00:00"},
        ),
    ],
)
def test_each_condition_under_kestras_name(kind, yes, no):
    kind = f"io.kestra.plugin.core.condition.{kind}"
    assert (holds(kind, yes), holds(kind, no)) == (True, False)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"dayOfWeek": "{{ 'soon' }}"}, "dayOfWeek"), ({"dayOfWeek": "MONDAY", "date": "x"}, "ISO")],
)
def test_a_value_that_renders_wrongly_is_named(keys, message):
    with pytest.raises(Failure, match=message):
        holds("dayWeek", keys)


def completions(rules, *ends):
    """Which of some runs, as in `a 09:00`, complete the preconditions."""
    rules, mark, found = Preconditions.model_validate(rules, context=Loading(Path())), "", []
    for end in ends:
        progress, (flow, time) = Progress(rules, mark), end.split()
        at = seconds(f"2027-06-0{1 + time.count('+')}T{time.strip('+')}Z")
        if progress.add({"trigger": RUN | {"flowId": flow}}, at):
            found.append(end)
        mark = progress.mark
    return found


@pytest.mark.parametrize(
    ("window", "ends", "expected"),
    [
        ({}, "a 23:00,b +01:00,a +02:00,b +03:00", ["a +02:00"]),
        ({"windowAdvance": "PT6H"}, "a 05:00,b 07:00,a +05:00", ["a +05:00"]),
        ({"window": "PT6H"}, "a 05:00,b 07:00,a 11:00", ["a 11:00"]),
        ({"window": "P2D"}, "a 05:00,b ++01:00,a +++23:00", ["a +++23:00"]),
        ({"type": "SLIDING_WINDOW", "window": "PT3H"}, "a 19:00,b 23:00,a +01:00", ["a +01:00"]),
        (
            {"type": "DAILY_TIME_DEADLINE", "deadline": "09:00:00+02:00"},
            "a 06:00,b 08:00,b 23:00,a +06:00",
            ["a +06:00"],
        ),
        (
            {"type": "DAILY_TIME_WINDOW", "startTime": "06:00:00", "endTime": "09:00:00"},
            "a 05:00,b 07:00,a 08:00",
            ["a 08:00"],
        ),
    ],
)
def test_runs_count_only_within_one_window(window, ends, expected):
    rules = {"flows": [{"flowId": "a"}, {"flowId": "b"}], "timeWindow": window}
    assert completions(rules, *ends.split(",")) == expected


def test_without_a_reset_each_further_run_completes_them():
    rules = {"flows": [{"flowId": "a"}, {"flowId": "b"}], "resetOnSuccess": False}
    assert completions(rules, "a 01:00", "b 02:00", "c 03:00", "b 04:00") == ["b 02:00", "b 04:00"]


@pytest.mark.parametrize(("operand", "expected"), [("AND", "ab"), ("OR", "ab a b")])
def test_filters_are_combined_by_their_operand(operand, expected):
    filters = [
        {"field": "FLOW_ID", "type": "REGEX", "value": "a.?"},
        {"field": "EXPRESSION", "type": "IS_TRUE", "value": "{{ trigger.flowId contains 'b' }}"},
    ]
    rules = {"where": [{"id": "x", "operand": operand, "filters": filters}]}
    found = completions(rules, "ab 01:00", "a 01:00", "b 01:00", "ca 01:00")
    assert [each.split()[0] for each in found] == expected.split()
