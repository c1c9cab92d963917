"""Settings of the offline fit."""

from rtmmn.config.section import Section


class FitSettings(Section):
    pass
