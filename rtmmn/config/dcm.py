"""Settings of dynamic causal modelling."""

from rtmmn.config.section import Section


class DcmSettings(Section):
    pass
