"""Settings of group analysis and model recovery."""

from rtmmn.config.section import Section


class GroupSettings(Section):
    pass


class RecoverSettings(Section):
    pass
