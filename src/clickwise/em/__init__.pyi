import collections.abc
import typing

from .beta import Beta as Beta
from .beta import fit_beta as fit_beta
from .beta_mixture import Prior as Prior
from .beta_mixture import fit_priors as fit_priors
from .coin_mixture import fit_coins as fit_coins
from .delay_model import fit_delay as fit_delay
from .loop import Problem as Problem
from .loop import Run as Run
from .loop import posterior as posterior
from .loop import run as run
from .position_model import fit_position as fit_position
from .tables import coins as coins
from .tables import position as position
from .tables import priors as priors

delay: collections.abc.Callable[..., typing.Any]
