"""How long a start counts against a rate or a quota: its period, and the margin for jitter."""

SECOND = 1.06
MINUTE = 60.65

# Rates that are exact with their margin, for tests that are about something else.
ONE_A_SECOND = "1/0.9405940594059405s"
TEN_A_SECOND = "10/0.9405940594059405s"
