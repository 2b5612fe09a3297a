"""What lies between encoder and decoder: split, quantise, recombine (the paper's Table 1)."""

from collections.abc import Callable

from phaedra_tokenizer.codecs.bottlenecks.base import Bottleneck
from phaedra_tokenizer.codecs.bottlenecks.codebooks import SingleCodebook
from phaedra_tokenizer.codecs.bottlenecks.continuous import Continuous
from phaedra_tokenizer.codecs.bottlenecks.dual_fsq import DualFSQ, SequentialFSQ
from phaedra_tokenizer.codecs.bottlenecks.multiscale_fsq import MultiscaleFSQ
from phaedra_tokenizer.codecs.bottlenecks.two_level import TwoLevelCodebooks
from phaedra_tokenizer.configuration import PhaedraConfig

BY_NAME: dict[str, Callable[[PhaedraConfig], Bottleneck]] = {
    "phaedra": DualFSQ,
    "residual": SequentialFSQ,
    "continuous": Continuous,
    "fsq": MultiscaleFSQ,
    "vq-vae": SingleCodebook,
    "ibq": SingleCodebook,
    "vq-vae-2": TwoLevelCodebooks,
}
