"""Running a policy live: ids, eligibility, the log and recovery."""
