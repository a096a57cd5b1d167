"""Holidays and weekends, as each country had them in each year."""

import pytest
from support import load_source, utc

from featurestore.features.calendar import subdivisions_needed


def calendar(project, code, *days):
    project.write("load.csv", "time,mw", [(utc(day), 1) for day in days])
    project.configure(holidays=code, interval="1d", load={"a": load_source()}).fs("build")
    rows = project.rows("select local_date::text, is_weekend, holiday_name from features.calendar")
    by_day = {day: rest for day, *rest in rows}
    return [by_day[day] for day in days]


@pytest.mark.parametrize("code", ["DE-Augsburg", "de-augsburg"])
def test_a_subdivision_is_found_in_any_case(project, code):
    assert calendar(project, code, "2024-08-08") == [[False, "Augsburger Hohes Friedensfest"]]


def test_a_weekend_that_moved_is_right_on_both_sides(project):
    """The Emirates went from Friday and Saturday to Saturday and Sunday in 2022."""
    days = calendar(project, "AE", "2021-11-12", "2021-11-14", "2022-02-11", "2022-02-13")
    assert [is_weekend for is_weekend, _ in days] == [True, False, False, True]


def test_a_weekend_day_that_is_worked_is_no_weekend(project):
    days = calendar(project, "CN", "2024-02-03", "2024-02-04")
    assert [is_weekend for is_weekend, _ in days] == [True, False]


def test_swedens_sundays_are_not_holidays(project):
    assert calendar(project, "SE", "2024-02-04") == [[True, None]]


@pytest.mark.parametrize(("code", "hint"), [("DE-BYY", "DE-BY"), ("USS", "US")])
def test_an_unknown_calendar_is_given_the_nearest(project, code, hint):
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    project.configure(holidays=code, load={"a": load_source()})
    assert f'Did you mean "{hint}"?' in project.fs("build", exits=2).stderr


def test_some_countries_need_a_subdivision():
    assert subdivisions_needed("GB") == ["GB-ENG", "GB-NIR", "GB-SCT", "GB-WLS"]
    countries = ["CH", "CA", "AU", "US", "DE", "FR", "NL"]
    assert [country for country in countries if subdivisions_needed(country)] == countries[:3]
