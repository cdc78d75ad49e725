"""Read asv result files and git history into one table."""

from .catalog import KERNEL, Benchmark, Family, case_parameters, series_name
from .commits import Commit
from .evidence import CaseEvidence, Conditions, Evidence, Hardware, Launch, Outcome
from .files import ResultFile, Status
from .history import History
from .json_files import Problem
from .store import Store, load_history
from .tracks import Series, Track

__all__ = [
    "KERNEL",
    "Benchmark",
    "CaseEvidence",
    "Commit",
    "Conditions",
    "Evidence",
    "Family",
    "Hardware",
    "History",
    "Launch",
    "Outcome",
    "Problem",
    "ResultFile",
    "Series",
    "Status",
    "Store",
    "Track",
    "case_parameters",
    "load_history",
    "series_name",
]
