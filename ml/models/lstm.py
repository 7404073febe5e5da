"""The GATI-RS ablation without attention or the backward direction."""

from . import bilstm


class Network(bilstm.Network):
    bidirectional = False
