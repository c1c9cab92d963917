"""Settings of the verdict and the stopping rules."""

from rtmmn.config.section import Section


class VerdictSettings(Section):
    pass


class StopSettings(Section):
    pass
