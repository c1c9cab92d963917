"""Keeping LSL off the network."""

import pylsl

# Without multicast, streams are found by trying a range of ports, of which each takes two.
THIS_COMPUTER_ONLY = """
[ports]
IPv6 = disable
PortRange = 128
[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
ListenAddress = 127.0.0.1
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -2
"""


def confine_to_this_computer() -> None:
    """Override the user's LSL configuration. liblsl ignores this once any stream exists."""
    pylsl.set_config_content(THIS_COMPUTER_ONLY)
