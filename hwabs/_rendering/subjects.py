"""The things that are drawn from a sheet, and the sheet of each."""

from hwabs._rendering.comparison_sheet import comparison_sheet
from hwabs._rendering.plan_sheet import plan_sheet
from hwabs._rendering.profile_sheet import profile_sheet
from hwabs._rendering.sheet import Sheet
from hwabs.planning import Plan, Profile
from hwabs.planning._comparison import Comparison

Subject = Plan | Profile | Comparison


def sheet_of(subject: Subject) -> Sheet:
    match subject:
        case Plan():
            return plan_sheet(subject)
        case Profile():
            return profile_sheet(subject)
        case Comparison():
            return comparison_sheet(subject)
