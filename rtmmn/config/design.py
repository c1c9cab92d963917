"""Settings for generating and choosing stimuli."""

from rtmmn.config.section import Section


class DesignSettings(Section):
    pass
