"""Build scorecards, outage lists and postmortems from the incident and job history."""
