"""How well each model explains the amplitudes."""
